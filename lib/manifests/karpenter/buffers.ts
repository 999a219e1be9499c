import { bufferBalloon, targetRefOf, unknownStrategy } from '../../admission/buffer-balloon.ts';
import { bufferSpec } from '../../api/capacity-buffer.ts';
import { podTemplate } from '../../api/pod-schema.ts';
import { conform, tidied } from '../conform.ts';
import { fieldAt } from '../document.ts';
import type { RawObject } from '../objects.ts';
import { nameOf, type Draft, type Imported } from './draft.ts';
import { twinlessKeys } from './requirements.ts';

const namespaceOf = ({ value }: RawObject): unknown => fieldAt(value, 'metadata', 'namespace') ?? 'default';

/** Why Updraft could not serve a buffer. Its template is checked only if the input has it. */
function obstacle(draft: Draft, buffer: RawObject, all: readonly RawObject[]): string | undefined {
  const read = conform(bufferSpec, draft.spec);
  if (read.kind === 'invalid')
    return read.faults.map(({ path, message }) => `${path.join('.')} ${message}`)[0];
  const spec = read.value;
  const ref = unknownStrategy(spec) ?? targetRefOf(spec);
  if ('reason' in ref) return ref.message;
  const target = all.find(
    (each) =>
      each.kind === ref.kind && nameOf(each) === ref.name && namespaceOf(each) === namespaceOf(buffer),
  );
  if (!target) return undefined;
  const written = fieldAt(target.value, 'template') ?? fieldAt(target.value, 'spec', 'template');
  const template = tidied(podTemplate, written);
  const [twinless] = twinlessKeys(fieldAt(template, 'spec'));
  if (twinless) return `its pod template selects by ${twinless}, which no node of Updraft's has`;
  const replicas = spec.scalableRef && 1;
  const balloon = bufferBalloon({ metadata: { name: draft.name }, spec }, { template, replicas });
  return 'reason' in balloon ? balloon.message : undefined;
}

/** Updraft serves a CapacityBuffer as it is, so nothing is made of one. A Balloon beside it would keep the room twice. */
export function importBuffer(draft: Draft, buffer: RawObject, all: readonly RawObject[]): Imported {
  const problem = obstacle(draft, buffer, all);
  if (problem) draft.remark('needs', [], problem);
  else
    draft.remark('note', [], 'Updraft serves it as it is once Karpenter has stopped, so keep it and its CRD');
  return draft.giveUp();
}
