// What an Azure builder runs, beside the shared recipe.
import type { BuilderSystem } from '../../baker.ts';
import { systemdBuilder } from '../../bootstrap/builder-system.ts';
import { shellWord } from '../../bootstrap/quoting.ts';

export const COMMAND_MINUTES = 180;
/** Each command puts the builder's end off to this long after its start, so that a forgotten builder stops. */
export const IDLE_MINUTES = COMMAND_MINUTES + 60;

/** The guest keeps a timer too, for a subscription that has no auto-shutdown. */
export function command(script: string): string {
  return `#!/bin/sh\nshutdown -P +${IDLE_MINUTES} >/dev/null 2>&1 || { echo 'the builder could not set its own shutdown' >&2; exit 1; }\n${script}`;
}

const PREPARE = [
  // AKS's setup does nothing on a disk that has this file, so no node would join.
  'if [ -e /opt/azure/containers/provision.complete ]; then',
  "  echo 'the base image was captured from a node that had joined AKS: start from one that never did' >&2",
  '  exit 1',
  'fi',
  'for tool in containerd ctr cloud-init waagent; do',
  '  command -v "$tool" >/dev/null || { echo "the base image has no $tool" >&2; exit 1; }',
  'done',
  // The file system has its full size only once cloud-init has grown it.
  'cloud-init status --wait >/dev/null || true',
].join('\n');

export const azureSystem = (): BuilderSystem => systemdBuilder({ prepare: PREPARE });

const WIPE_LOG = '/run/updraft-wipe.log';
export const SHOW_WIPE_LOG = `cat ${WIPE_LOG}`;

const DEPROVISION = [
  'systemctl stop walinuxagent.service waagent.service 2>/dev/null || true',
  // AKS's image holds a newer agent than its distribution's here, and is set never to download one.
  'mkdir -p /run/updraft-agents',
  'for agent in /var/lib/waagent/WALinuxAgent-*; do [ ! -d "$agent" ] || mv "$agent" /run/updraft-agents; done',
  'waagent -force -deprovision+user',
  // The agent keeps every command that it ran, and its output.
  'rm -rf /var/lib/waagent/* /var/log/azure/run-command-handler /var/log/azure/Microsoft.CPlat.* /var/log/waagent.log',
  'install -d -m 700 /var/lib/waagent',
  'for agent in /run/updraft-agents/*; do [ ! -d "$agent" ] || mv "$agent" /var/lib/waagent; done',
].join('\n');

/** It powers off only if every step succeeds, which is all that can be seen of it once the agent has gone. */
export function lastAct(wipe: string): string {
  return `#!/bin/sh\nset -eu\nexec >${WIPE_LOG} 2>&1\n(\n${wipe}\n)\n${DEPROVISION}\nsync\nsystemctl poweroff\n`;
}

/** Deprovisioning ends the agent that runs this, so it is put off until the agent has answered. */
export function scheduled(script: string): string {
  const file = '/run/updraft-wipe.sh';
  return [
    'set -eu',
    '# shellcheck disable=SC2016',
    `printf %s ${shellWord(script)} >${file}`,
    `systemd-run --on-active=60 --timer-property=AccuracySec=1s /bin/sh ${file}\n`,
  ].join('\n');
}
