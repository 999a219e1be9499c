import { expect, test } from 'vitest';
import { CHECK_CLASS } from '../../../lib/model/provisioning-request.ts';
import { job, pod } from '../../support/builders.ts';
import { consuming, provisioningRequest } from '../../support/provisioning-requests.ts';
import { LAB, problems, read } from './reading.ts';

const train = (options) => provisioningRequest('train', 2, { cpu: 6 }, options);

test('the pod sets of a request are one gang', () => {
  const [template, request] = train();
  const [launcher] = provisioningRequest('launcher', 1, { cpu: 1 });
  request.spec.podSets.push({ podTemplateRef: { name: 'launcher' }, count: 1 });
  const { pods, warnings } = read([...LAB, request, template, launcher]);
  const gang = { id: 'default/provisioningrequest:train', size: '3' };
  expect(pods.map(({ id, shape }) => [id, shape.requests.cpu, shape.gang])).toEqual([
    ['default/train-0', 6000, gang],
    ['default/train-1', 6000, gang],
    ['default/train-2', 1000, gang],
  ]);
  expect(warnings).toEqual([]);
});

test('consumers and their request are not both counted', () => {
  expect(read([...LAB, ...train(), job('job', 2, { cpu: 6 }, consuming('train'))]).ids).toEqual([
    'default/train-0',
    'default/train-1',
  ]);
  expect(read([...LAB, ...train(), pod('one', { cpu: 6 }, consuming('train'))]).ids).toEqual(['default/one']);
});

test('a request that has ended, or that buys nothing, has no pods', () => {
  const [template, request] = train();
  const status = { conditions: [{ type: 'Failed', status: 'True' }] };
  expect(read([...LAB, template, { ...request, status }]).ids).toEqual([]);
  const { ids, warnings } = read([...LAB, ...train({ className: CHECK_CLASS })]);
  expect([ids, warnings]).toEqual([[], [expect.stringContaining('buys nothing for it')]]);
});

test.each([
  [train().slice(1), /names PodTemplate default\/train, which is not in the input/],
  [provisioningRequest('train', 1e6, { cpu: 1 }), /at most 5000/],
  [provisioningRequest('train', 1, { cpu: 'lots' }), /template.*cpu/],
])('a faulty request is an error (%#)', (objects, message) => {
  expect(problems([...LAB, ...objects])).toEqual([expect.stringMatching(message)]);
});
