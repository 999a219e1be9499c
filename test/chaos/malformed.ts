import { definitionName } from '../../lib/api/crds.ts';
import { KINDS } from '../../lib/api/kinds.ts';
import { CustomResourceDefinitions } from '../../lib/kube/builtin-types.ts';
import { until } from '../support/wait.ts';

// The simulated cloud's own record: its fields have the right types, and make no sense.
const MACHINE = {
  instanceType: '',
  zone: '',
  capacityType: 'spot',
  tags: {},
  hardware: { cpu: 'lots' },
  devices: {},
  bootData: { labels: {}, taints: [], maxPods: -1, reserved: {}, hugepages: {} },
  bootDelay: 'soon',
  devicePluginDelay: 'later',
};
const NONSENSE = { template: 7, capacity: { cpu: 'lots' }, instanceTypes: 'all', shape: [], bootDelay: {} };
const ANYTHING = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** Stores one unreadable object of each kind. Its CRD is opened first, as an older one might have been. */
export async function storeMalformed(client) {
  for (const kind of KINDS) {
    const name = definitionName(kind);
    const { scope, versions } = (await client.get(CustomResourceDefinitions, { name })).spec;
    const open = structuredClone(versions);
    open[0].schema.openAPIV3Schema.properties.spec = ANYTHING;
    // The rules at the root read fields of the spec.
    delete open[0].schema.openAPIV3Schema['x-kubernetes-validations'];
    const define = (all) => client.patch(CustomResourceDefinitions, { name }, { spec: { versions: all } });
    const namespace = scope === 'Namespaced' ? 'default' : undefined;
    const metadata = { name: 'malformed', namespace, labels: { malformed: 'true' } };
    const spec = kind.kind === 'SimulatedInstance' ? MACHINE : NONSENSE;
    await define(open);
    await until(`a malformed ${kind.kind} to be stored`, () => client.create(kind, { metadata, spec }));
    await define(versions);
  }
}
