import type { HostDevices } from '../capacity/node-view.ts';
import { draOf, type Dra } from '../fleet/devices.ts';
import { hostDevicesOf } from '../fleet/host.ts';
import { claimTemplateRecord, deviceClassRecord, resourceClaimRecord } from '../model/device-claims.ts';
import { resourceSliceRecord, type ResourceSliceRecord } from '../model/devices.ts';
import { pushTo } from '../model/grouped.ts';
import { someOf } from '../model/messages.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Manifests } from './manifests.ts';
import type { Warn } from './problems.ts';

export interface InputDevices {
  readonly dra: Dra | undefined;
  readonly devicesOn: (nodeName: string) => HostDevices;
}

/** What the files say of Dynamic Resource Allocation. `bound` has the pods of each Node. */
export function inputDevices(
  manifests: Manifests,
  bound: ReadonlyMap<string, readonly PodRecord[]>,
  warn: Warn,
): InputDevices {
  const slices = manifests.resourceSlices.map(resourceSliceRecord);
  const dra = draOf(
    manifests.deviceClasses.map(deviceClassRecord),
    manifests.resourceClaims.map(resourceClaimRecord),
    manifests.claimTemplates.map(claimTemplateRecord),
    slices,
  );
  const byNode = new Map<string, ResourceSliceRecord[]>();
  for (const slice of slices) if (slice.nodeName) pushTo(byNode, slice.nodeName, slice);

  const using = [...bound].filter(([, pods]) => pods.some(({ shape }) => shape.resourceClaims.length > 0));
  const uncounted = dra?.allocated.size ? [] : using.flatMap(([name]) => (byNode.has(name) ? name : []));
  if (uncounted.length > 0)
    warn(
      `no allocated ResourceClaim is in the input, so all devices count as free on ${someOf(uncounted)}, whose pods have claims`,
    );
  return { dra, devicesOn: (nodeName) => hostDevicesOf(byNode.get(nodeName) ?? [], dra) };
}
