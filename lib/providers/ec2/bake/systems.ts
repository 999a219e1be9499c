// How the two EKS images are driven as builders.
import { stringify } from 'smol-toml';
import { parse } from 'yaml';
import { z } from 'zod';
import { bootstrapOf, type Ec2Spec } from '../../../api/ec2-node-class.ts';
import { NODE_CONFIG_TYPE, readAl2023 } from '../../../api/user-data/al2023.ts';
import { readBottlerocket } from '../../../api/user-data/bottlerocket.ts';
import { decodedBody, mediaType } from '../../../api/user-data/mime.ts';
import type { BuilderSystem } from '../../baker.ts';
import { systemdBuilder } from '../../bootstrap/builder-system.ts';
import { hereDocument, shellWord } from '../../bootstrap/quoting.ts';
import { Misconfiguration } from '../../provider.ts';

/** A builder that has had no command for this long powers off, which terminates it. */
const IDLE_HOURS = 4;

export interface Ec2System extends BuilderSystem {
  readonly result: 'image' | 'snapshot';
  /** It names no cluster. */
  readonly userData: string;
  /** Starts the count of idle hours anew. */
  readonly stayAlive: string;
  /** A script for SSM's agent that runs `script` where containerd and openssl are within reach. */
  readonly enter: (script: string) => string;
  /** What the user should know of the result. */
  readonly notes: readonly string[];
}

function stayAlive(host: string): string {
  const start = `${host}systemd-run --quiet --unit updraft-bake-end --on-active=${IDLE_HOURS}h /usr/bin/systemctl poweroff`;
  return `${start} 2>/dev/null || ${host}systemctl restart updraft-bake-end.timer`;
}

/**
 * SSM's agent cannot report a command that removes its records, and it would write new ones. So systemd does that a
 * little later, and powers off only if it worked: a builder that has stopped is one that was wiped.
 */
function leave(host: string, units: readonly string[], paths: readonly string[]): string {
  const steps = [`/usr/bin/systemctl stop ${units.join(' ')}`, `/usr/bin/rm -rf ${paths.join(' ')}`];
  return [
    `${host}systemd-run --quiet --unit updraft-bake-leave --on-active=20s --timer-property=AccuracySec=1s`,
    '--property=Type=oneshot',
    ...steps.map((step) => shellWord(`--property=ExecStartPre=${step}`)),
    '/usr/bin/systemctl poweroff',
  ].join(' ');
}

function knownSnapshotter(name: string): string {
  if (name === 'overlayfs' || name === 'soci') return name;
  throw new Misconfiguration(
    'spec.userData',
    `nodes use the snapshotter ${name}, but a builder can unpack only for overlayfs or soci`,
  );
}

const nodeConfig = z.object({
  spec: z.object({
    featureGates: z.object({ FastImagePull: z.boolean().nullish() }).nullish(),
    containerd: z.object({ config: z.string().nullish() }).nullish(),
    instance: z.object({ localStorage: z.object({ strategy: z.string().nullish() }).nullish() }).nullish(),
  }),
});

/** nodeadm writes containerd's file only on a node, so the builder has one of its own, in memory. */
const WITH_SOCI = `mkdir -p /run/systemd/system/containerd.service.d
cat >/run/updraft-bake.toml ${hereDocument(`version = 2
[proxy_plugins.soci]
type = "snapshot"
address = "/run/soci-snapshotter-grpc/soci-snapshotter-grpc.sock"`)}
cat >/run/systemd/system/containerd.service.d/updraft-bake.conf ${hereDocument(`[Service]
ExecStart=
ExecStart=/usr/bin/containerd --config /run/updraft-bake.toml`)}
systemctl daemon-reload
systemctl stop containerd
systemctl start soci-snapshotter.service`;

function al2023(spec: Ec2Spec, userData: string): Ec2System {
  const own = readAl2023(userData);
  const configs = (typeof own === 'string' ? [] : own.parts)
    .filter((part) => mediaType(part) === NODE_CONFIG_TYPE)
    .flatMap(
      (part) => nodeConfig.safeParse(parse(decodedBody(part), { logLevel: 'silent' })).data?.spec ?? [],
    );
  const containerd = configs.map((each) => each.containerd?.config ?? '');
  const lastOf = (pattern: RegExp, texts: readonly string[]): string | undefined =>
    texts.flatMap((text) => [...text.matchAll(pattern)]).at(-1)?.[1];
  const topLevels = containerd.map((text) => text.split(/^\s*\[/m)[0] ?? '');
  const root = lastOf(/^\s*root\s*=\s*["'](.*?)\/?["']/gm, topLevels);
  if (root && root !== '/var/lib/containerd') {
    throw new Misconfiguration(
      'spec.userData',
      `nodes keep their images in ${root}, and would not see those baked into /var/lib/containerd: remove containerd's root`,
    );
  }
  const isFast = configs.flatMap((each) => each.featureGates?.FastImagePull ?? []).at(-1);
  const stated = lastOf(/^\s*snapshotter\s*=\s*["'](.+?)["']/gm, containerd);
  const snapshotter = knownSnapshotter(stated ?? (isFast ? 'soci' : 'overlayfs'));
  const isSoci = snapshotter === 'soci';
  const strategy =
    spec.instanceStorePolicy ?? configs.flatMap((each) => each.instance?.localStorage?.strategy ?? []).at(-1);

  const system = systemdBuilder({
    snapshotter,
    // With no NodeConfig, nodeadm fails and starts nothing.
    prepare: ['cloud-init status --wait >/dev/null || true', ...(isSoci ? [WITH_SOCI] : [])].join('\n'),
    wipe: [
      ...(isSoci ? ['systemctl stop soci-snapshotter.socket soci-snapshotter.service'] : []),
      'rm -rf /etc/hostname /etc/eks/nodeadm/udev-net-manager',
    ].join('\n'),
  });
  const agent = leave('', ['amazon-ssm-agent.service'], ['/var/lib/amazon/ssm', '/var/log/amazon/ssm']);
  return {
    ...system,
    wipe: `${system.wipe}\n${agent}`,
    result: 'image',
    userData: `#!/bin/sh\n${stayAlive('')}\n`,
    stayAlive: stayAlive(''),
    enter: (script) => script,
    notes: [
      isSoci &&
        !stated &&
        'the images are unpacked for soci, which FastImagePull uses from 4 CPUs and 7 GiB on: a smaller node unpacks them again',
      strategy?.startsWith('RAID') &&
        `with ${strategy}, a node with local disks copies every baked image to them before its kubelet starts, which may take longer than a pull`,
    ].filter((note) => typeof note === 'string'),
  };
}

const bottlerocketSettings = z.object({
  'container-runtime': z.object({ snapshotter: z.string().optional() }).optional(),
  'bootstrap-commands': z
    .record(
      z.string(),
      z.object({ commands: z.array(z.array(z.string())).default([]), mode: z.string().optional() }),
    )
    .default({}),
});

/** With no directory named, Bottlerocket binds all that it can. */
const bindsImages = (words: readonly string[]): boolean =>
  words.join(' ').includes('ephemeral-storage bind') &&
  (!words.includes('--dirs') || words.some((word) => /^\/var\/lib\/(containerd|soci)/.test(word)));

/** The admin container shares the host's processes, so it can enter the namespaces of the first. */
const HOST = 'nsenter -t 1 -a ';

/** SSM's agent is in the control container, which has no openssl and cannot reach the host. The admin container has both. */
const inAdminContainer = (script: string): string => `tries=0
until apiclient exec admin true >/dev/null 2>&1; do
  tries=$((tries + 1))
  [ "$tries" -lt 60 ] || { echo "the admin container did not start: the builder must be able to pull it from ECR"; exit 1; }
  sleep 5
done
# shellcheck disable=SC1003,SC2016
apiclient exec admin sh -c ${shellWord(script)}`;

function bottlerocket(spec: Ec2Spec, userData: string): Ec2System {
  const own = readBottlerocket(userData);
  const settings = bottlerocketSettings.safeParse(typeof own === 'string' ? {} : own.settings).data;
  const binds = Object.values(settings?.['bootstrap-commands'] ?? {}).some(
    ({ commands, mode }) => mode !== 'off' && commands.some(bindsImages),
  );
  if (spec.instanceStorePolicy || binds) {
    throw new Misconfiguration(
      spec.instanceStorePolicy ? 'spec.instanceStorePolicy' : 'spec.userData',
      `Bottlerocket mounts the local disks over /var/lib/containerd, which would hide every baked image: remove ${spec.instanceStorePolicy ? 'it' : 'the command ephemeral-storage bind'}`,
    );
  }
  const snapshotter = knownSnapshotter(settings?.['container-runtime']?.snapshotter ?? 'overlayfs');
  const builderSettings = {
    'host-containers': { admin: { enabled: true } },
    // Without a name, Bottlerocket asks EC2 for one, which the builder's role does not allow.
    kubernetes: { 'hostname-override': 'updraft-bake' },
    // Bottlerocket notes its snapshotter on the data volume, and empties containerd when it boots with another.
    ...(snapshotter === 'soci' && { 'container-runtime': { snapshotter } }),
  };
  return {
    ctr: `${HOST}ctr --address /run/containerd/containerd.sock`,
    snapshotter,
    prepare: `${HOST}systemctl stop kubelet\n${HOST}systemctl start containerd`,
    // The settings and the machine id are not on the data volume. The host containers' keys and records are.
    wipe: [
      `${HOST}systemctl stop containerd`,
      // These two would otherwise write to the volume again as the builder shuts down.
      `${HOST}journalctl --relinquish-var || true`,
      `${HOST}systemctl stop systemd-random-seed || true`,
      `${HOST}rm -rf /var/lib/kubelet/pki /var/lib/systemd/random-seed`,
      `${HOST}rm -f /var/lib/containerd/io.containerd.grpc.v1.introspection/uuid`,
      `${HOST}find /var/log/journal -mindepth 1 -delete`,
      leave(
        HOST,
        ['host-containers@control.service', 'host-containers@admin.service', 'host-containerd.service'],
        ['/local/host-containers/control', '/local/host-containers/admin', '/var/lib/host-containerd'],
      ),
    ].join('\n'),
    result: 'snapshot',
    userData: stringify({ settings: builderSettings }),
    stayAlive: stayAlive(HOST),
    enter: inAdminContainer,
    notes: [],
  };
}

/** Throws a Misconfiguration if the class's nodes could not use what a builder bakes. */
export function systemOf(spec: Ec2Spec, userData = ''): Ec2System {
  const family = bootstrapOf(spec);
  if (family === 'AL2023') return al2023(spec, userData);
  if (family === 'Bottlerocket') return bottlerocket(spec, userData);
  throw new Misconfiguration(
    'spec.bootstrap',
    `only AL2023 and Bottlerocket can be baked: with ${family}, Updraft does not know where the image keeps its containers`,
  );
}
