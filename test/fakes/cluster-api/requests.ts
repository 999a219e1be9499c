import { randomUUID } from 'node:crypto';
import { catalogTypes } from '../../../lib/capacity/instance-type.ts';
import { parsed } from '../../support/builders.ts';
import { example } from './example.ts';
import { requestOf } from './templates.ts';

export const TYPES = catalogTypes(parsed(example().catalog));

/** A request for one of the example's offerings, as the worker would make it. */
export async function requestFor(
  provider,
  nodeClass,
  { id = 'm6i.xlarge/us-east-1a/on-demand', ...options } = {},
) {
  return requestOf(nodeClass, await provider.resolve(nodeClass, TYPES), id, options, randomUUID());
}
