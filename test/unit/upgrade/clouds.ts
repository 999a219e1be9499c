// For each provider: a configuration, the offerings to record, and the real provider on a fake cloud.
import { onTestFinished } from 'vitest';
import { ClusterApiProvider } from '../../../lib/providers/cluster-api/provider.ts';
import { SimulatedProvider } from '../../../lib/providers/simulated/provider.ts';
import { FakeAws } from '../../fakes/aws/server.ts';
import { example } from '../../fakes/cluster-api/example.ts';
import { azureClass, azureCloud } from '../../support/azure.ts';
import { catalog, instanceType, nodeClass } from '../../support/builders.ts';
import { ec2Class, ec2Provider } from '../../support/ec2.ts';
import { FakeClock } from '../../support/fake-clock.ts';

export const CLOUDS = {
  simulated: {
    config: [nodeClass({ image: 'one' }), catalog([instanceType('small', { cpu: 4, memory: '16Gi' })])],
    offerings: ['small/a/on-demand'],
    connect: async () => ({ provider: new SimulatedProvider({ client: undefined, cluster: 'ours' }) }),
  },

  ec2: {
    config: [ec2Class({ capacityReservationSelectorTerms: [{ tags: { for: 'ml' } }] })],
    offerings: [
      'm5.large/us-east-1a/on-demand',
      'm5.large/us-east-1b/spot',
      'p4d.24xlarge/us-east-1b/reserved',
    ],
    async connect() {
      const clock = new FakeClock();
      const aws = await FakeAws.start({ clock, throttles: false });
      onTestFinished(() => aws.stop());
      aws.addReservation('cr-1', 'p4d.24xlarge', 'us-east-1b', 100, { Tags: [{ Key: 'for', Value: 'ml' }] });
      const provider = ec2Provider({ settings: aws.settings, clock });
      // A preview masks the boot data, so this is what the fake received.
      async function send(request, parameters) {
        const outcome = await provider.launch(request, parameters);
        if (outcome.kind !== 'launched') throw new Error(JSON.stringify(outcome));
        return aws.instances.at(-1).input;
      }
      return { provider, send };
    },
  },

  azure: {
    config: [azureClass()],
    offerings: [/^Standard_D2s_v5\/.*1\/on-demand$/, /^Standard_D2s_v5\/.*2\/spot$/],
    connect: () => azureCloud(),
  },

  'cluster-api': {
    config: [example().nodeClass, example().catalog],
    offerings: ['m6i.xlarge/us-east-1a/on-demand', 'm6i.xlarge/us-east-1a/spot'],
    async connect() {
      const { awsTemplate, configTemplate } = example();
      const controlPlaneRef = { apiGroup: 'example.com', kind: 'Plane', name: 'prod' };
      const all = {
        AWSMachineTemplate: awsTemplate,
        KubeadmConfigTemplate: configTemplate,
        Plane: { spec: { version: 'v1.34.3' }, status: { version: 'v1.34.3' } },
        Cluster: { metadata: { name: 'prod' }, spec: { controlPlaneRef } },
      };
      const objects = { get: async ({ kind }) => all[kind] };
      return {
        provider: new ClusterApiProvider({ clusterName: 'ours', clock: new FakeClock(), objects }),
        awsTemplate,
      };
    },
  },
};
