import type { BuilderSystem } from '../baker.ts';

/** Where kubeadm, nodeadm and AKS keep what a kubelet signs in with. */
const KUBELET_CREDENTIALS = [
  '/var/lib/kubelet/pki',
  '/var/lib/kubelet/kubeconfig',
  '/var/lib/kubelet/bootstrap-kubeconfig',
  '/etc/kubernetes/kubelet.conf',
  '/etc/kubernetes/bootstrap-kubelet.conf',
];

/** A Linux with systemd and cloud-init. `wipe` is the cloud's own part, which runs before the common one. */
export function systemdBuilder({
  snapshotter = 'overlayfs',
  prepare = '',
  wipe = '',
}: Partial<BuilderSystem> = {}): BuilderSystem {
  return {
    ctr: 'ctr',
    snapshotter,
    prepare: ['systemctl stop kubelet 2>/dev/null || true', prepare, 'systemctl start containerd']
      .filter(Boolean)
      .join('\n'),
    wipe: [
      'systemctl stop containerd',
      wipe,
      `rm -rf ${KUBELET_CREDENTIALS.join(' ')}`,
      'rm -f /etc/ssh/ssh_host_* /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys /root/.*_history',
      // Stopped later, the first would save a new seed, and the journal would write under the old machine id.
      'systemctl stop systemd-random-seed || true',
      'journalctl --relinquish-var || true',
      'rm -f /var/lib/containerd/io.containerd.grpc.v1.introspection/uuid',
      'rm -f /var/lib/dbus/machine-id /var/lib/systemd/random-seed /var/lib/systemd/credential.secret',
      'cloud-init clean --logs',
      'rm -rf /var/log/journal/*',
      // An empty file, unlike a missing one, does not make systemd treat the next boot as a first installation.
      ': > /etc/machine-id',
      'sync',
      'fstrim -a || true',
    ]
      .filter(Boolean)
      .join('\n'),
  };
}
