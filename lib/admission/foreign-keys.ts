import { formatPath } from '../api/fields.ts';
import { unhonouredKeys, type KeyProblem } from '../api/foreign-keys.ts';
import type { Kind } from '../api/kind.ts';
import { NodeOverlays } from '../api/node-overlay.ts';
import { NodePools } from '../api/node-pool.ts';
import type { AdmissionRequest } from './review.ts';

const describe = ({ path, message }: KeyProblem): string => `${formatPath(path)}: ${message}`;

/**
 * Refuses a pool or an overlay with a provider's key that Updraft cannot honour. One that is already stored with the
 * key is only warned of, so that the rest of it can still be edited.
 */
export function reviewKeys(
  kind: Kind,
  { object, oldObject }: Pick<AdmissionRequest, 'object' | 'oldObject'>,
): { readonly refusal: string | undefined; readonly warnings: string[] } {
  const schema = [NodePools, NodeOverlays].find((each) => each === kind)?.schema;
  const [now = [], before = []] = [object, oldObject].map((each) => {
    const spec = schema?.safeParse({ metadata: each?.metadata, spec: each?.spec }).data?.spec;
    return spec ? unhonouredKeys(spec) : [];
  });
  const added = now.find(({ message }) => !before.some((each) => each.message === message));
  return { refusal: added && describe(added), warnings: now.map(describe) };
}
