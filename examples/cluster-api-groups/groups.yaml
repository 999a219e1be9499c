# Groups such as the management cluster already has. `plan` reads them from this file, and Updraft changes only replicas.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: general
  namespace: fleet
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: '0'
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '10'
spec:
  clusterName: prod
  selector: { matchLabels: { cluster.x-k8s.io/deployment-name: general } }
  template:
    metadata: { labels: { cluster.x-k8s.io/deployment-name: general } }
    spec:
      clusterName: prod
      version: v1.34.3
      failureDomain: us-east-1a
      bootstrap:
        configRef: { apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: general }
      infrastructureRef:
        { apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: general }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: { name: general, namespace: fleet }
spec:
  template:
    spec: { instanceType: m6i.xlarge, iamInstanceProfile: nodes.cluster-api-provider-aws.sigs.k8s.io }
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: gpu
  namespace: fleet
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: '0'
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '2'
    capacity.cluster-autoscaler.kubernetes.io/labels: team=ml
    capacity.cluster-autoscaler.kubernetes.io/taints: nvidia.com/gpu=true:NoSchedule
spec:
  clusterName: prod
  selector: { matchLabels: { cluster.x-k8s.io/deployment-name: gpu } }
  template:
    metadata: { labels: { cluster.x-k8s.io/deployment-name: gpu } }
    spec:
      clusterName: prod
      version: v1.34.3
      failureDomain: us-east-1a
      bootstrap:
        configRef: { apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: gpu }
      infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: gpu }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: { name: gpu, namespace: fleet }
spec:
  template:
    spec: { instanceType: g5.2xlarge, iamInstanceProfile: nodes.cluster-api-provider-aws.sigs.k8s.io }
