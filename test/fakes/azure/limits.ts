// Microsoft Learn, "Understand how Azure Resource Manager throttles requests" and "Compute throttling limits".
const BUCKETS = {
  GET: { size: 250, perSecond: 25 },
  PUT: { size: 200, perSecond: 10 },
  DELETE: { size: 200, perSecond: 10 },
  'one VM': { size: 36, perSecond: 12 / 60 },
};

/** From now on, the subscription answers 429 to a call for which a token bucket is empty. */
export function limitRequests(azure) {
  const levels = new Map();
  function isEmpty(key, { size, perSecond }, at) {
    const last = levels.get(key) ?? { tokens: size, at };
    const tokens = Math.min(size, last.tokens + ((at - last.at) / 1000) * perSecond);
    levels.set(key, { tokens: tokens < 1 ? tokens : tokens - 1, at });
    return tokens < 1;
  }
  return azure.throttle('*', 5, {
    when({ method, path, at }) {
      const kind = method === 'PATCH' ? 'PUT' : method;
      const readsVm = kind === 'GET' && /\/virtualMachines\/[^/]+$/.test(path);
      return (
        isEmpty(kind, BUCKETS[kind] ?? BUCKETS.PUT, at) || (readsVm && isEmpty(path, BUCKETS['one VM'], at))
      );
    },
  });
}
