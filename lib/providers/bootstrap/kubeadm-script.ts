import { TOKEN_FILE, TOKEN_PATTERN } from '../../api/user-data/kubeadm.ts';
import type { Resources } from '../../model/resources.ts';
import { hugepagesScript } from './hugepages.ts';
import type { BootFile } from './kubelet-drop-ins.ts';
import { hereDocument, shellWord } from './quoting.ts';

/** In memory, so that a token which a script fetched never reaches the disk. */
const DIRECTORY = '/run/updraft';
const CONFIG_FILE = `${DIRECTORY}/join.yaml`;
const SCRIPT_FILE = `${DIRECTORY}/before-join`;
const KUBECONFIG = '/etc/kubernetes/kubelet.conf';
const BOOTSTRAP_KUBECONFIG = '/etc/kubernetes/bootstrap-kubelet.conf';

/** Seconds between one failed join and the next try. */
const BACKOFF = [5, 10, 20, 40, 80, 160];

/** Wherever the token, or the boot data that holds it, is kept. `part-001` is the running script. */
const TOKEN_COPIES = [
  DIRECTORY,
  BOOTSTRAP_KUBECONFIG,
  '/var/lib/cloud/instance/user-data.txt',
  '/var/lib/cloud/instance/user-data.txt.i',
  '/var/lib/cloud/instance/obj.pkl',
  '/var/lib/cloud/instance/scripts/part-001',
  '/run/cloud-init/instance-data-sensitive.json',
  '/var/lib/waagent/CustomData',
];

/**
 * Commands that a shell and systemd read alike. The script is unlinked and not emptied, so the shell can
 * read on. Azure's ovf-env.xml loses only its custom data, since cloud-init needs the rest at each boot.
 */
const WIPE = [
  `rm -rf ${TOKEN_COPIES.join(' ')}`,
  `sed -z -i 's|CustomData>[^<]*<|CustomData><|' /var/lib/waagent/ovf-env.xml`,
];

/** cloud-init fetches the boot data and stores it again at every boot, though it runs it only once. */
const WIPE_SERVICE = 'updraft-wipe-token.service';
const WIPE_UNIT = [
  '[Unit]',
  'Description=Remove the copies of the bootstrap token',
  'After=cloud-final.service',
  '[Service]',
  'Type=oneshot',
  'StandardError=null',
  ...WIPE.map((command) => `ExecStart=-/bin/${command}`),
  '[Install]',
  'WantedBy=cloud-init.target',
].join('\n');

/** kubeadm quotes a malformed token in its error, and so in the log. */
const APPEND_TOKEN = [
  `token=$(tr -d '[:space:]' <${TOKEN_FILE})`,
  `printf '%s\\n' "$token" | grep -Eqx '${TOKEN_PATTERN}' || { echo 'updraft: ${TOKEN_FILE} holds no bootstrap token' >&2; exit 1; }`,
  `printf '    token: "%s"\\n' "$token" | tee -a ${CONFIG_FILE} >/dev/null`,
];

function writeFile(path: string, text: string): string {
  return `tee ${shellWord(path)} >/dev/null ${hereDocument(text)}`;
}

/** Through the interpreter that its first line names, since /run is often mounted noexec. */
function runScript(script: string): string[] {
  const [, interpreter = '/bin/sh', argument] = /^#![ \t]*(\S+)(?:[ \t]+(.*\S))?/.exec(script) ?? [];
  const words = [interpreter, ...(argument ? [argument] : []), SCRIPT_FILE];
  return [writeFile(SCRIPT_FILE, script), words.map(shellWord).join(' ')];
}

/**
 * Between tries it undoes just what fails kubeadm's preflight checks. `kubeadm reset` would also remove the
 * static pods and the files under /var/lib/kubelet that the image or the user's script put there.
 */
function joinWithRetries(authorityFile: string): string[] {
  return [
    `if [ -e ${KUBECONFIG} ]; then echo 'updraft: this machine has already joined a cluster' >&2; exit 0; fi`,
    `for pause in ${BACKOFF.join(' ')} none; do`,
    `  if kubeadm join --config ${CONFIG_FILE}; then exit 0; fi`,
    '  systemctl stop kubelet || true',
    `  rm -f ${KUBECONFIG} ${BOOTSTRAP_KUBECONFIG} ${shellWord(authorityFile)}`,
    '  [ "$pause" != none ] || break',
    '  echo "updraft: kubeadm join failed, and is tried again in $pause seconds" >&2',
    '  sleep "$pause"',
    'done',
    `echo 'updraft: kubeadm join failed ${BACKOFF.length + 1} times, and is not tried again' >&2`,
    'exit 1',
  ];
}

export interface JoinScript {
  readonly prelude: string | undefined;
  readonly beforeJoin: string | undefined;
  readonly hugepages: Resources;
  /** The user's own. */
  readonly script: string | undefined;
  readonly files: readonly BootFile[];
  /** The JoinConfiguration. If the user's script fetches the token, it ends inside `bootstrapToken`. */
  readonly config: string;
  readonly fetchesToken: boolean;
  /** Where kubeadm writes the cluster's certificate authority. */
  readonly authorityFile: string;
}

/** The prelude, hugepages, the user's script, then `kubeadm join`. However it ends, it wipes the token. */
export function joinScript(parts: JoinScript): string {
  const directories = new Set(parts.files.map(({ path }) => shellWord(path.replace(/\/[^/]*$/, ''))));
  const lines = [
    '#!/bin/sh',
    `trap ${shellWord(`set +e; ${WIPE.join('; ')} 2>/dev/null`)} EXIT`,
    "trap 'exit 1' HUP INT TERM",
    writeFile(`/etc/systemd/system/${WIPE_SERVICE}`, WIPE_UNIT),
    `systemctl enable --no-reload ${WIPE_SERVICE}`,
    parts.prelude,
    'set -eu',
    Object.keys(parts.hugepages).length > 0 && hugepagesScript(parts.hugepages),
    `install -d -m 700 ${DIRECTORY}`,
    ...(parts.script ? runScript(parts.script) : []),
    parts.beforeJoin,
    `mkdir -p ${[...directories].join(' ')}`,
    ...parts.files.map(({ path, content }) => writeFile(path, content)),
    writeFile(CONFIG_FILE, parts.config),
    ...(parts.fetchesToken ? APPEND_TOKEN : []),
    ...joinWithRetries(parts.authorityFile),
  ];
  return `${lines.filter(Boolean).join('\n')}\n`;
}
