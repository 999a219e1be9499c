import { setMaxListeners } from 'node:events';
import https from 'node:https';
import express from 'express';
import { Cluster } from '../../../lib/fleet/live/cluster.ts';
import { PersistentVolumeClaims } from '../../../lib/kube/builtin-types.ts';
import { WatchCache } from '../../../lib/kube/watch-cache.ts';
import { systemClock as clock } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { installDefinitions } from '../../../lib/sandbox/install.ts';
import { freePort, LOOPBACK } from '../../../lib/sandbox/loopback.ts';
import { listen } from '../../../server/listen.ts';
import { liveEnvironment } from '../../../lib/providers/environment-live.ts';
import { createProviders } from '../../../server/providers.ts';
import { ZONE } from '../checker/matching.ts';
import { startTestControlPlane } from '../control-plane.ts';
import { BOUND, diskIn } from './demand.ts';
import { FIXTURES } from './fixtures.ts';
import { issueStandalone } from '../certificates.ts';
import { HAS_DRA } from '../kube-version.ts';

const typeOf = ({ apiVersion, kind, metadata }) => ({
  apiVersion,
  kind,
  plural: kind.toLowerCase() + (kind.endsWith('s') ? 'es' : 's'),
  namespaced: Boolean(metadata.namespace),
});

// After a write conflict the volume binder waits 15 s, so the provisioner below binds its disks itself.
const VOLUME_CONTROLLERS = [
  'persistentvolume-binder',
  'persistentvolume-protection',
  'persistentvolumeclaim-protection',
];

/** Stands in for a CSI driver: makes a disk in the zone of the node that the scheduler chose. */
function provisioner({ client, clock, logger }, cluster, create) {
  const claims = new WatchCache({
    client,
    clock,
    logger,
    type: PersistentVolumeClaims,
    slim: (claim) => claim,
  });
  const chosenFor = (claim) => claim?.metadata.annotations?.['volume.kubernetes.io/selected-node'];
  async function provide(claim) {
    const { name, namespace, uid } = claim.metadata;
    const zone = cluster.caches.nodes.get(chosenFor(claim)).labels[ZONE];
    await create(diskIn(zone, uid, { name, namespace, uid }));
    const bound = { metadata: { annotations: BOUND }, spec: { volumeName: uid } };
    await client.patch(PersistentVolumeClaims, { name, namespace }, bound);
  }
  claims.onChange((now, before) => {
    if (chosenFor(now) && !chosenFor(before)) void provide(now);
  });
  return claims;
}

/** An extender that leaves a pod no node but its planned one, so the scheduler's own filters judge the plan. */
function pinning(nodeOf: Map<string, string>) {
  const plannedFor = ({ metadata }) => nodeOf.get(`${metadata.namespace}/${metadata.name}`);
  return express()
    .use(express.json({ limit: '10mb' }))
    .post('/scheduler/filter', ({ body: { Pod, NodeNames } }, response) => {
      response.json({ NodeNames: NodeNames.filter((name) => name === plannedFor(Pod)) });
    })
    .post('/scheduler/preempt', ({ body: { Pod, NodeNameToMetaVictims } }, response) => {
      const victims = Object.entries(NodeNameToMetaVictims).filter(([name]) => name === plannedFor(Pod));
      response.json({ NodeNameToMetaVictims: Object.fromEntries(victims) });
    });
}

/** A real control plane whose scheduler keeps each pod to its node in `nodeOf`. No worker runs, so nothing mends a bad plan. */
export async function startSteeredCluster() {
  // It is on by default only from 1.36.
  const gates = HAS_DRA ? ['--feature-gates=DRAExtendedResource=true'] : [];
  const plane = await startTestControlPlane({
    controllerManager: true,
    controllerManagerArgs: VOLUME_CONTROLLERS.map((name) => `--controllers=-${name}-controller`),
    // The finalizers of the second would only slow the clearing between scenarios.
    apiServerArgs: ['--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection', ...gates],
    schedulerArgs: gates,
  });
  const { client } = plane;
  const running = new AbortController();
  const { signal } = running;
  setMaxListeners(0, signal);
  const parts: Promise<unknown>[] = [];
  async function stop() {
    running.abort();
    await Promise.allSettled(parts);
    await plane.stop();
  }

  let created: any[] = [];
  function create(object): Promise<any> {
    created.push(object);
    return client.create(typeOf(object), object);
  }

  try {
    await installDefinitions(client, clock);
    for (const fixture of FIXTURES) await client.create(typeOf(fixture), fixture);
    const connection = { client, clock, logger: createLogger('error'), namespace: 'default' };
    const cluster = new Cluster(
      connection,
      createProviders(liveEnvironment({ ...connection, clusterName: 'differential' })),
    );
    const nodeOf = new Map<string, string>();
    const { ca, ...pair } = await issueStandalone([LOOPBACK], clock.now());
    const port = await freePort();
    parts.push(
      cluster.run(signal),
      provisioner(connection, cluster, create).run(signal),
      listen(https.createServer(pair, pinning(nodeOf)), { host: LOOPBACK, port }, signal),
    );
    await cluster.whenSynced(signal);
    await plane.startScheduler({ port, caPem: ca });

    /** Deletes what `create` has made since the last call. */
    async function deleteCreated() {
      const doomed = created;
      created = [];
      await Promise.all(
        doomed.map((each) => client.delete(typeOf(each), each.metadata, { gracePeriodSeconds: 0 })),
      );
    }
    return { client, cluster, create, deleteCreated, nodeOf, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
