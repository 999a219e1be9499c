# Required. On EKS, the cluster's exact name, with which nodes sign in.
# It tags every machine, and no other machine is ever touched. Never change it on a running fleet.
clusterName: ''
# The URL at which new nodes reach the API server. Default: what EKS, or else the cluster itself, says.
clusterEndpoint: ''

# For EC2. The output helm_values of deploy/terraform/eks fills these in.
aws:
  region: ''
  # The controller's role, for IRSA. Leave it empty with Pod Identity.
  roleArn: ''
  # The name or URL of an SQS queue that nothing else reads. Spot needs one.
  interruptionQueue: ''

# For Azure, as docs/azure.md sets it up.
azure:
  # The client id of the controller's managed identity, which it signs in as through workload identity.
  clientId: ''
  # The Secret in kube-system that holds AKS's bootstrap token. Updraft may read that one Secret there.
  bootstrapTokenSecret: ''

# Only report what would be bought: one replica, read-only permissions, no webhooks and no scheduler.
shadow: false
# `selected` serves only the pods that opt in. So does `all` while another autoscaler is running; `always` does not.
scope: all
# For a pod that nothing could ever run: warn or deny.
impossiblePods: warn
logLevel: info
# More flags for `updraft serve`, such as --service-cidr=RANGE.
extraArgs: []
env: []

image:
  # Required. Build deploy/Dockerfile, push it, and name it here.
  repository: ''
  # Default: the chart's appVersion.
  tag: ''
  pullSecrets: []

replicas: 2
resources:
  requests: { cpu: 500m, memory: 1Gi }
  limits: { memory: 1Gi }
priorityClassName: system-cluster-critical
nodeSelector: { kubernetes.io/os: linux }
tolerations: [{ key: CriticalAddonsOnly, operator: Exists }]
# Updraft's pods keep off its own nodes, and off Karpenter's unless this is set. EKS Auto Mode has no others.
allowKarpenterNodes: false
podLabels: {}
podAnnotations: {}
serviceAccount:
  # For a cloud identity other than those of the values aws and azure.
  annotations: {}
service:
  port: 443
# The pods' own ports. The API server must be able to reach the first.
ports: { https: 8443, metrics: 8080 }
# For an API server with no route to pods, such as EKS's with an overlay network. Each replica needs its own node.
hostNetwork: false

webhooks:
  enabled: true

# A CronJob and a delete hook, which lift Updraft's taints and cordons when it is down or uninstalled.
failsafe:
  enabled: true
  schedule: '*/5 * * * *'

tls:
  # A Secret with tls.crt and tls.key for updraft.NAMESPACE.svc. Default: Updraft issues its own.
  secretName: ''
  # The cert-manager Certificate behind that Secret, whose CA cert-manager gives to the webhooks.
  certManagerCertificate: ''
  # Or that CA itself, in PEM.
  caBundle: ''
  # A Secret whose ca.crt signs the scheduler's client certificate. Default: Updraft's own CA.
  clientCaSecretName: ''

# A second, stock kube-scheduler that calls the extender. Pods that opt in move to it.
scheduler:
  enabled: false
  name: updraft
  # With no tag or digest, it gets the cluster's version as its tag.
  image: registry.k8s.io/kube-scheduler
  replicas: 2
  resources:
    requests: { cpu: 200m, memory: 512Mi }
  # Its client certificate (tls.crt, tls.key), and the CA that signs Updraft's (ca.crt).
  tlsSecretName: updraft-scheduler-tls
  # Extended resources that no node reports, which the extender alone counts.
  ignoredResources: []
  # The cluster's own scheduler calls the extender, as in deploy/scheduler/config.yaml. This needs no `enabled`.
  selfManaged: false

# Updraft's own device plugin, which gives pods the device files in the overlays' hostDevices.
devicePlugin:
  enabled: false
  # The only files that an overlay may hand to pods.
  paths: [/dev/fuse, /dev/kvm, /dev/net/tun]
  # The plugin's sockets go in this directory's device-plugins.
  kubeletDir: /var/lib/kubelet
  resources:
    requests: { cpu: 10m, memory: 64Mi }
    limits: { memory: 64Mi }
  priorityClassName: system-node-critical
  # It runs on Linux nodes only, whatever else is selected.
  nodeSelector: {}
  tolerations: [{ operator: Exists }]
  env: []

# For a cluster that is its own Cluster API management cluster.
clusterApi:
  enabled: false
  # The Cluster's.
  namespace: default
  # Adds the rights to scale MachineDeployments and MachinePools, for a ClusterAPIGroupNodeClass.
  groups: false
  # Gives those rights alone, and none to create Machines for a ClusterAPINodeClass.
  groupsOnly: false
  # Your providers' kinds, in the plural. Add the group where it is not Cluster API's usual one, as in
  # vspheremachines.vmware.infrastructure.cluster.x-k8s.io.
  infrastructureMachines: [awsmachines]
  infrastructureMachinePools: []
  bootstrapConfigs: [kubeadmconfigs]
  controlPlanes: [kubeadmcontrolplanes]

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}
