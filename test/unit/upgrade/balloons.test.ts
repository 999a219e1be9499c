import { expect, test } from 'vitest';
import { balloonPod } from '../../../lib/admission/balloon-pod.ts';
import { digest } from '../../../lib/model/digest.ts';
import { balloon, parsed } from '../../support/builders.ts';

test("a Balloon's pods have the names that the release gave them, so an upgrade keeps them", () => {
  const nodeSelectorTerms = [{ matchExpressions: [{ key: 'a', operator: 'Exists' }] }];
  const spec = {
    containers: [{ name: 'room', resources: { limits: { cpu: 3, memory: '1Gi', 'nvidia.com/gpu': 1 } } }],
    nodeSelector: { a: 'b' },
    tolerations: [{ key: 'team', value: 'x', effect: 'NoSchedule' }],
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    topologySpreadConstraints: [{ maxSkew: 1, topologyKey: 'z' }],
  };
  const written = parsed(balloon('spare', 1, {}, { template: { spec } }));
  const stored = { ...written, metadata: { ...written.metadata, uid: 'u' } };
  expect(digest(balloonPod(stored, { schedulerName: 'updraft' })).slice(0, 6)).toBe('82fd83');
});
