import { parse } from 'smol-toml';
import { expect, test } from 'vitest';
import { STREAMING_FOR_KUBEADM } from '../../../../lib/providers/azure/streaming.ts';
import { azureCloud, TOKEN } from '../../../support/azure.ts';
import { runAsCloudInit, shellcheck } from '../../../support/shell.ts';

const CONFIG = 'etc/containerd/config.toml';
const dump = (table, quote) =>
  `[plugins]\n  [plugins.${quote}${table}${quote}]\n    snapshotter = ${quote}overlayfs${quote}\n    disable_snapshot_annotations = true\n[proxy_plugins]\n`;
const STAND_INS = { systemctl: 'true', 'acr-config': 'true', containerd: `cat "$ROOT/${CONFIG}"` };

// The three settings are those of AgentBaker's aks-node-controller/parser/templates/containerd.toml.gtpl.
test.each([
  ['io.containerd.grpc.v1.cri', '"'],
  ['io.containerd.cri.v1.images', "'"],
])("containerd's %s is pointed at overlaybd, also when that is done twice", (table, quote) => {
  const twice = `${STREAMING_FOR_KUBEADM}\n${STREAMING_FOR_KUBEADM}`;
  const { status, read } = runAsCloudInit(twice, STAND_INS, { [CONFIG]: dump(table, quote) });
  expect(status).toBe(0);
  expect(parse(read(CONFIG))).toEqual({
    plugins: { [table]: { snapshotter: 'overlaybd', disable_snapshot_annotations: false } },
    proxy_plugins: { overlaybd: { type: 'snapshot', address: '/run/overlaybd-snapshotter/overlaybd.sock' } },
  });
});

test('a machine whose containerd keeps another snapshotter does not join', () => {
  const { status, stderr } = runAsCloudInit(STREAMING_FOR_KUBEADM, {
    ...STAND_INS,
    containerd: `echo "snapshotter = 'zfs'"`,
  });
  expect([status, stderr]).toEqual([1, expect.stringContaining('cannot start artifact streaming')]);
});

test("Kubeadm turns streaming on after the user's script, which may write containerd's file, and before the join", async () => {
  const { azure, launch, requests, secrets } = await azureCloud({ artifactStreaming: { enabled: true } });
  secrets.token = `${TOKEN}\n#!/bin/sh\nset-up-containerd\n`;
  await launch((await requests())());
  const script = atob(azure.vms()[0].hidden.sent.properties.osProfile.customData);
  expect(script).toMatch(/set-up-containerd.*restart containerd.*kubeadm join --config/s);
  expect(await shellcheck(script)).toBe('');
});
