# Talos on vSphere. Each VM gets the CPUs, memory and disk of its type. The prices are your own.
apiVersion: updraft.dev/v1
kind: ClusterAPINodeClass
metadata: { name: vsphere }
spec:
  cluster: { name: prod, namespace: fleet }
  infrastructureTemplateRef: { kind: VSphereMachineTemplate, name: vsphere }
  bootstrapTemplateRef: { kind: TalosConfigTemplate, name: vsphere }
  version: v1.34.3
  catalog: vsphere
---
apiVersion: updraft.dev/v1
kind: InstanceCatalog
metadata: { name: vsphere }
spec:
  instanceTypes:
    - name: small
      capacity: { cpu: 4, memory: 16Gi, ephemeral-storage: 40Gi }
      overhead: { cpu: 50m, memory: 1Gi }
      offerings: [{ zone: lab, price: '0.1' }]
    - name: large
      capacity: { cpu: 64, memory: 256Gi, ephemeral-storage: 200Gi }
      overhead: { cpu: 50m, memory: 6Gi }
      offerings: [{ zone: lab, price: '1.6' }]
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata: { name: vsphere }
spec:
  template:
    spec:
      nodeClassRef: { kind: ClusterAPINodeClass, name: vsphere }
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
kind: VSphereMachineTemplate
metadata: { name: vsphere, namespace: fleet }
spec:
  template:
    spec:
      template: talos
      network: { devices: [{ networkName: VM Network, dhcp4: true }] }
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: TalosConfigTemplate
metadata: { name: vsphere, namespace: fleet }
spec:
  template:
    spec: { generateType: worker, talosVersion: v1.13 }
