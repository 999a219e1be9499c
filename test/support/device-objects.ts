// Manifests of Dynamic Resource Allocation.
const apiVersion = 'resource.k8s.io/v1';

export const DRIVER = 'gpu.example.com';

const cel = (expressions: string[] = []) => expressions.map((expression) => ({ cel: { expression } }));

export function deviceClass(name = DRIVER, { selectors = [`device.driver == '${name}'`], ...spec } = {}) {
  return {
    apiVersion,
    kind: 'DeviceClass',
    metadata: { name },
    spec: { selectors: cel(selectors), ...spec },
  };
}

/** The fields of a request's `exactly`, or of a subrequest. `count` may be `All`. */
export function ask(count: number | 'All' = 1, { selectors = [] as string[], ...rest } = {}) {
  const amount = count === 'All' ? { allocationMode: count } : { count };
  return { deviceClassName: DRIVER, ...amount, selectors: cel(selectors), ...rest };
}

/** A list among `asks` is a `firstAvailable`. The requests are named r0, r1 and so on. */
function claimSpec(asks, constraints) {
  const requests = asks.map((each, index) => ({
    name: `r${index}`,
    ...(Array.isArray(each)
      ? { firstAvailable: each.map((sub, at) => ({ name: `s${at}`, ...sub })) }
      : { exactly: each }),
  }));
  return { devices: { requests, constraints } };
}

export function claimTemplate(name, asks, constraints = []) {
  const metadata = { name, namespace: 'default' };
  return {
    apiVersion,
    kind: 'ResourceClaimTemplate',
    metadata,
    spec: { spec: claimSpec(asks, constraints) },
  };
}

export function resourceClaim(name, asks, constraints = []) {
  const metadata = { name, namespace: 'default' };
  return { apiVersion, kind: 'ResourceClaim', metadata, spec: claimSpec(asks, constraints) };
}

/** A node's whole pool of one driver. Each of `devices` has `attributes` and `capacity` as a slice writes them. */
export function resourceSlice(nodeName, devices, driver = DRIVER) {
  return {
    apiVersion,
    kind: 'ResourceSlice',
    metadata: { name: `${nodeName}-${driver}` },
    spec: {
      driver,
      nodeName,
      pool: { name: nodeName, generation: 1, resourceSliceCount: 1 },
      devices: devices.map((device, index) => ({ name: `device-${index}`, ...device })),
    },
  };
}

export const fromTemplate = (name) => ({
  resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: name }],
});
export const fromClaim = (name) => ({ resourceClaims: [{ name: 'gpu', resourceClaimName: name }] });
