import { expect, test } from 'vitest';
import { isCapped } from '../../../../../lib/capacity/node-group.ts';
import { readFiles } from '../../../../../server/read-files.ts';

test('a pool whose groups all have a maximum needs no limit of its own', async () => {
  const options = { clusterName: 'prod', updraftNamespace: 'updraft' };
  const { reading } = await readFiles(['examples/cluster-api-groups'], options);
  expect(reading.warnings).toEqual([]);
});

test.each([[[{ group: { maximum: 3 } }, { group: {} }]], [[{}]], [[]]])(
  'the types %j set no limit',
  (instanceTypes) => expect(isCapped({ instanceTypes })).toBe(false),
);
