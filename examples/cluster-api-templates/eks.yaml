# EKS through CAPA. With no catalog, the types and prices are EC2's.
apiVersion: updraft.dev/v1
kind: ClusterAPINodeClass
metadata: { name: eks }
spec:
  cluster: { name: prod, namespace: fleet }
  infrastructureTemplateRef: { kind: AWSMachineTemplate, name: eks }
  bootstrapTemplateRef: { kind: NodeadmConfigTemplate, name: eks }
  version: v1.34.3
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata: { name: eks }
spec:
  template:
    spec:
      nodeClassRef: { kind: ClusterAPINodeClass, name: eks }
  limits: { nodes: 20 }
---
apiVersion: v1
kind: Pod
metadata: { name: build }
spec:
  containers:
    - { name: main, image: 'registry.k8s.io/pause:3.10', resources: { requests: { cpu: 20, memory: 40Gi } } }
---
# For the management cluster.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: { name: eks, namespace: fleet }
spec:
  template:
    spec:
      instanceType: t3.large # replaced for each machine
      iamInstanceProfile: nodes.cluster-api-provider-aws.sigs.k8s.io
      ami: { eksLookupType: AmazonLinux2023 }
      cloudInit: { insecureSkipSecretsManager: true }
      rootVolume: { size: 50 }
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: NodeadmConfigTemplate
metadata: { name: eks, namespace: fleet }
spec:
  template:
    spec: {}
