import { ClusterApiGroupNodeClasses } from '../../../../../lib/api/cluster-api-group-node-class.ts';
import { installedApi } from '../../../../../lib/replay/virtual/worker.ts';
import { systemClock } from '../../../../../lib/runtime/clock.ts';
import {
  capiCluster,
  group,
  groupClass,
  GroupControllers,
  groupProvider,
} from '../../../../fakes/cluster-api/groups.ts';
import { providerContract } from '../../../../support/provider-contract.ts';

for (const kind of ['MachineDeployment', 'MachinePool']) {
  providerContract(`Cluster API's ${kind}s`, () => {
    const api = installedApi(systemClock);
    for (const each of [capiCluster(), ...group('small', { kind }), ...group('large', { kind, cpu: 16 })])
      api.put(each);
    const controllers = new GroupControllers(api, (delay, action) =>
      setTimeout(() => action(), delay / 1000),
    );
    return {
      provider: (cluster) => groupProvider(api, systemClock, cluster),
      nodeClass: {
        kind: ClusterApiGroupNodeClasses.kind,
        object: ClusterApiGroupNodeClasses.schema.parse(groupClass()),
      },
      listScope: { namespace: 'fleet', cluster: 'prod', groupKind: kind, group: 'small' },
      exists: (id) =>
        api
          .all('Machine')
          .some(({ metadata, spec }) => spec.providerID === id && !metadata.deletionTimestamp),
      sellOut: ({ instanceType }) => void controllers.faults.set(instanceType, 'fails'),
    };
  });
}
