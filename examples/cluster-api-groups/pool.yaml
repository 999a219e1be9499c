# For the workload cluster: it scales every group that has the cluster autoscaler's bounds. The prices are examples.
apiVersion: updraft.dev/v1
kind: ClusterAPIGroupNodeClass
metadata: { name: prod }
spec:
  cluster: { name: prod, namespace: fleet }
  kubeconfigSecretRef: { name: management, key: value } # leave out if the cluster manages itself
  catalog: prod-prices # optional for AWS and Azure
---
apiVersion: updraft.dev/v1
kind: InstanceCatalog
metadata: { name: prod-prices }
spec:
  instanceTypes:
    - name: m6i.xlarge
      capacity: { cpu: 4, memory: 16Gi }
      overhead: { cpu: 100m, memory: 2Gi }
      offerings: [{ zone: us-east-1a, capacityType: on-demand, price: '0.192' }]
    - name: g5.2xlarge
      capacity: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 1 }
      overhead: { cpu: 100m, memory: 3Gi }
      offerings: [{ zone: us-east-1a, capacityType: on-demand, price: '1.212' }]
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata: { name: prod }
spec:
  template:
    spec:
      nodeClassRef: { kind: ClusterAPIGroupNodeClass, name: prod }
      # Without this, a pool leaves spot groups alone.
      requirements: [{ key: updraft.dev/capacity-type, operator: In, values: [on-demand, spot] }]
  limits: { nodes: 100 }
