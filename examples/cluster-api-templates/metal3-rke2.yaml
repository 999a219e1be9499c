# RKE2 on Metal3, whose machines have no size to set. A patch picks the hosts of the larger type.
apiVersion: updraft.dev/v1
kind: ClusterAPINodeClass
metadata: { name: metal }
spec:
  cluster: { name: prod, namespace: fleet }
  infrastructureTemplateRef: { kind: Metal3MachineTemplate, name: metal }
  bootstrapTemplateRef: { kind: RKE2ConfigTemplate, name: metal }
  version: v1.34.3+rke2r1
  catalog: metal
  sizes:
    - instanceType: large
      patch: { hostSelector: { matchLabels: { size: large } } }
---
apiVersion: updraft.dev/v1
kind: InstanceCatalog
metadata: { name: metal }
spec:
  instanceTypes:
    - name: small
      capacity: { cpu: 16, memory: 62Gi }
      offerings: [{ zone: rack-1, price: '0.3' }]
    - name: large
      capacity: { cpu: 64, memory: 250Gi }
      offerings: [{ zone: rack-1, price: '1.2' }]
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata: { name: metal }
spec:
  template:
    spec:
      nodeClassRef: { kind: ClusterAPINodeClass, name: metal }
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
kind: Metal3MachineTemplate
metadata: { name: metal, namespace: fleet }
spec:
  template:
    spec:
      image: { url: 'http://images.example.com/node.raw', checksum: 'http://images.example.com/node.sha256' }
      hostSelector: { matchLabels: { size: small } }
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: RKE2ConfigTemplate
metadata: { name: metal, namespace: fleet }
spec:
  template:
    spec:
      agentConfig: { format: cloud-config }
