// The real controllers over simulated machines, shared by the tests of one file.
import { afterAll, afterEach, beforeAll, beforeEach, expect, vi } from 'vitest';
import { issueAuthority } from '../../../certs/issue.ts';
import { Deployments } from '../../../lib/kube/builtin-types.ts';
import { LOOPBACK } from '../../../lib/sandbox/loopback.ts';
import * as kinds from '../../fakes/cluster-api/definitions.ts';
import { example } from '../../fakes/cluster-api/example.ts';
import { inBackground } from '../../support/background.ts';
import { fleetOf } from '../../support/fleet.ts';
import { startSandbox } from '../../support/sandbox.ts';
import { until } from '../../support/wait.ts';
import { AwsPools, MachineDeployments, MachinePools, startCluster } from './cluster.ts';
import { simulatedCloud, StandInInfrastructure } from './infrastructure.ts';

export const [OLD, NEW] = ['v1.33.5', 'v1.34.3'];
export const SLOW = { timeout: 240_000, interval: 400 };

const WIPED = [
  MachineDeployments,
  MachinePools,
  AwsPools,
  kinds.MachineSets,
  kinds.Machines,
  kinds.AwsMachines,
  kinds.Configs,
  kinds.AwsTemplates,
  kinds.ConfigTemplates,
];

async function wipe(client) {
  const left = [];
  for (const type of WIPED) {
    for (const { metadata } of await client.list(type)) {
      left.push(`${type.kind}/${metadata.name}`);
      await client.delete(type, metadata);
    }
  }
  return left;
}

/** Each test starts with the example's templates and a control plane at OLD, and must be refused no call. */
export function useRealControllers(chart, ready) {
  // Cluster API takes half a minute for each Machine of a rollout.
  vi.setConfig({ testTimeout: 600_000 });
  let sandbox, cluster, logStart;
  beforeAll(async () => {
    sandbox = await startSandbox({ serve: false });
    const endpoint = { host: LOOPBACK, port: Number(new URL(sandbox.plane.server).port) };
    cluster = await startCluster(sandbox, {
      authority: await issueAuthority(Date.now()),
      endpoint,
      version: OLD,
      chart,
    });
  });
  afterAll(async () => {
    await cluster?.managers.stop();
    await sandbox?.stop();
  });

  beforeEach(async (context) => {
    const { client } = sandbox;
    await sandbox.reset(context);
    const infrastructure = new StandInInfrastructure(client, simulatedCloud(sandbox));
    inBackground((signal) => infrastructure.run(signal));
    await until(
      "Cluster API's objects to go",
      () => wipe(client),
      (left) => left.length === 0,
      SLOW,
    );
    await cluster.controlPlane(OLD);
    const { awsTemplate, configTemplate } = example();
    await sandbox.apply([awsTemplate, configTemplate]);
    logStart = sandbox.serveLog().length;
    await sandbox.startServe(cluster.serveArgs);
    context.onTestFailed(async () => {
      const shown = await sandbox.kubectl(['get', 'md,mp,ms,machines,nodeclaims,nodes,pods,events', '-A']);
      console.error(cluster.managers.log(), shown.stdout);
    });

    const machines = () => client.list(kinds.Machines);
    ready({
      sandbox,
      cluster,
      infrastructure,
      machines,
      fleet: fleetOf(sandbox),
      scale: (name, replicas) =>
        client.patch(Deployments, { namespace: 'default', name }, { spec: { replicas } }),
      /** Waits until there are just `count` Machines, each with a Node and each as `accept` wants it. */
      settled: (count, accept = () => true) =>
        until(
          `${count} running Machines`,
          async () =>
            (await machines()).map(({ metadata: { name }, spec, status }) => ({
              name,
              version: spec.version,
              phase: status?.phase,
            })),
          (all) => all.length === count && all.every((each) => each.phase === 'Running' && accept(each)),
          SLOW,
        ),
    });
  });
  afterEach(() =>
    expect(
      sandbox
        .serveLog()
        .slice(logStart)
        .match(/.*forbidden.*/gi),
    ).toBeNull(),
  );
}
