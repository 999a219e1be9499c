# k3s on Cluster API's Docker provider. A catalog of one type needs no way to set a size.
apiVersion: updraft.dev/v1
kind: ClusterAPINodeClass
metadata: { name: docker }
spec:
  cluster: { name: prod, namespace: fleet }
  infrastructureTemplateRef: { kind: DevMachineTemplate, name: docker } # or DockerMachineTemplate
  bootstrapTemplateRef: { kind: KThreesConfigTemplate, name: docker }
  version: v1.34.3+k3s1
  catalog: docker
---
apiVersion: updraft.dev/v1
kind: InstanceCatalog
metadata: { name: docker }
spec:
  instanceTypes:
    - name: container
      capacity: { cpu: 64, memory: 250Gi } # a container reports what its host has
      offerings: [{ zone: local, price: '0.01' }]
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata: { name: docker }
spec:
  template:
    spec:
      nodeClassRef: { kind: ClusterAPINodeClass, name: docker }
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
kind: DevMachineTemplate
metadata: { name: docker, namespace: fleet }
spec:
  template:
    spec:
      backend: { docker: { customImage: 'kindest/node:v1.34.3' } }
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KThreesConfigTemplate
metadata: { name: docker, namespace: fleet }
spec:
  template:
    spec: {}
