// Shell that turns on artifact streaming. A node that cannot stream must not join with the label that says it can.

const START = [
  '  systemctl enable --now acr-mirror overlaybd-tcmu overlaybd-snapshotter || return',
  // From version 1.0, acr-mirror has a script in place of acr-config.
  '  if [ -x /opt/acr/tools/mirror/setup.sh ]; then /opt/acr/tools/mirror/setup.sh aks',
  '  else PATH="$PATH:/opt/acr/bin" acr-config --enable-containerd azurecr.io; fi || return',
];

const CONFIG = '/etc/containerd/config.toml';
const SNAPSHOTTER = `'^ *snapshotter = .overlaybd.$'`;

/** containerd's own dump has every setting on a line of its own, whatever its version and the image's file. */
const USE_OVERLAYBD = [
  '  settings=$(containerd config dump) || return',
  '  mkdir -p /etc/containerd || return',
  '  {',
  `    printf '%s\\n' "$settings" | sed -E -e 's/^( *snapshotter = ).overlayfs.$/\\1"overlaybd"/' -e 's/^( *disable_snapshot_annotations = )true$/\\1false/'`,
  '    case $settings in *proxy_plugins.overlaybd*) ;;',
  `      *) printf '%s\\n' '[proxy_plugins.overlaybd]' 'type = "snapshot"' 'address = "/run/overlaybd-snapshotter/overlaybd.sock"' ;;`,
  '    esac',
  `  } | tee ${CONFIG} >/dev/null || return`,
  '  systemctl restart containerd || return',
  // A file that this one imports may undo the change.
  `  containerd config dump | grep -Eq ${SNAPSHOTTER}`,
];

const orExit = (steps: readonly string[]): string =>
  [
    'updraft_start_streaming() {',
    ...steps,
    '}',
    'updraft_start_streaming || { echo "updraft: this image cannot start artifact streaming" >&2; exit 1; }',
  ].join('\n');

/** A template sets up containerd itself, and may read the variable to know that it should stream. */
export const STREAMING_FOR_TEMPLATE = `export ARTIFACT_STREAMING_ENABLED=true\n${orExit(START)}`;

export const STREAMING_FOR_KUBEADM = orExit([
  '  systemctl enable --now containerd || return',
  ...START,
  ...USE_OVERLAYBD,
]);
