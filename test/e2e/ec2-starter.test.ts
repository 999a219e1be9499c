// The last steps of docs/ec2.md, on the real control plane and the fake AWS.
import { readFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { bridge } from '../fakes/aws/bridge.ts';
import { awsEnvironment, FakeAws } from '../fakes/aws/server.ts';
import { updraftAt } from '../support/ec2.ts';
import { fleetOf } from '../support/fleet.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

let aws, sandbox;
afterAll(async () => {
  await sandbox?.stop();
  await aws?.stop();
});

async function doctorOnNodes() {
  const { stdout } = await updraftAt(aws.endpoint, [
    'doctor',
    '-o',
    'json',
    '--kubeconfig',
    sandbox.kubeconfig,
  ]);
  return JSON.parse(stdout).findings.filter(({ check }) => check === 'aws-nodes');
}

test("the starter's pod runs, and doctor's fix replaces a node that lacks a default", async () => {
  aws = await FakeAws.start();
  aws.addRole('updraft-prod-node');
  aws.addGroup('cluster', { 'aws:eks:cluster-name': 'prod' });
  const serveArgs = ['--service-cidr', '127.77.0.0/16'];
  sandbox = await startSandbox({ serveEnv: awsEnvironment(aws.endpoint), serveArgs });
  bridge(aws, sandbox.kubelet);
  const starter = readFileSync(new URL('../../examples/ec2/starter.yaml', import.meta.url), 'utf8');
  await sandbox.apply(parseAllDocuments(starter).map((document) => document.toJS()));
  await fleetOf(sandbox).running('starter', 1);

  const [old] = aws.instances;
  old.MetadataOptions = { HttpTokens: 'optional' };
  const findings = await doctorOnNodes();
  expect(findings).toMatchObject([{ result: 'warn', nodes: [old.InstanceId] }]);
  const [, command, patch] = /kubectl (.*) '(.*)'$/.exec(findings[0].fix);
  await sandbox.kubectl([...command.split(' '), patch]);
  await until('the old instance to end', () => old.endedAt);
  expect(await doctorOnNodes()).toMatchObject([
    { result: 'ok', message: expect.stringContaining('1 running node') },
  ]);
});
