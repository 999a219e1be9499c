// What a machine's DRA drivers publish.
import type { V1ResourceSlice } from '@kubernetes/client-node';
import type { DeviceGroup } from '../../api/device-fields.ts';
import { devicesOf } from '../../capacity/predicted-devices.ts';
import { digest } from '../../model/digest.ts';
import { groupBy } from '../../model/grouped.ts';
import type { Wire } from '../../model/wire.ts';

/** The API server refuses a slice with more. */
const DEVICES_PER_SLICE = 128;

/** Each driver has one pool, named after the node. The Node owns the slices, so they go with it. */
export function slicesOf(
  node: { readonly name: string; readonly uid: string },
  groups: readonly DeviceGroup[],
): Wire<V1ResourceSlice>[] {
  const owner = { apiVersion: 'v1', kind: 'Node', name: node.name, uid: node.uid, controller: true };
  return groupBy(devicesOf(groups) ?? [], ({ driver }) => driver).flatMap((alike) => {
    const [{ driver }] = alike;
    const devices = alike.map(({ attributes, capacity }, index) => ({
      name: `device-${index}`,
      attributes,
      capacity: Object.fromEntries(Object.entries(capacity).map(([name, value]) => [name, { value }])),
    }));
    const resourceSliceCount = Math.ceil(devices.length / DEVICES_PER_SLICE);
    return Array.from({ length: resourceSliceCount }, (_, index) => ({
      metadata: { name: `${node.name}-${digest([node.uid, driver, index])}`, ownerReferences: [owner] },
      spec: {
        driver,
        nodeName: node.name,
        pool: { name: node.name, generation: 1, resourceSliceCount },
        devices: devices.slice(index * DEVICES_PER_SLICE, (index + 1) * DEVICES_PER_SLICE),
      },
    }));
  });
}
