# The worked example of docs/planner.md: eight pods and three instance types.
apiVersion: updraft.dev/v1
kind: InstanceCatalog
metadata: { name: three-types }
spec:
  instanceTypes:
    - name: small
      capacity: { cpu: 4, memory: 16Gi }
      offerings: [{ zone: a, price: '0.20' }]
    - name: compute
      capacity: { cpu: 8, memory: 16Gi }
      offerings: [{ zone: a, price: '0.30' }]
    - name: large
      capacity: { cpu: 8, memory: 32Gi }
      offerings: [{ zone: a, price: '0.36' }]
---
apiVersion: updraft.dev/v1
kind: SimulatedNodeClass
metadata: { name: three-types }
spec: { catalog: three-types }
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata: { name: shop }
spec:
  template:
    spec:
      nodeClassRef: { kind: SimulatedNodeClass, name: three-types }
  limits: { nodes: 200 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: api }
spec:
  replicas: 5
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      containers:
        - name: api
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 3, memory: 2Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cache }
spec:
  replicas: 3
  selector:
    matchLabels: { app: cache }
  template:
    metadata:
      labels: { app: cache }
    spec:
      containers:
        - name: cache
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 1, memory: 14Gi }
