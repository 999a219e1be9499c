# A dump of a small cluster, cut down to the fields that `updraft plan --repack` reads.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: old-1
      labels:
        kubernetes.io/arch: amd64
        node.kubernetes.io/instance-type: m5.xlarge
        topology.kubernetes.io/zone: us-east-1a
    status:
      allocatable: { cpu: 3920m, memory: 14Gi, pods: 58 }
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true }]
    spec:
      nodeName: old-1
      containers: [{ name: web, image: web, resources: { requests: { cpu: 1500m, memory: 6Gi } } }]
  - apiVersion: v1
    kind: Node
    metadata:
      name: old-2
      labels:
        kubernetes.io/arch: amd64
        node.kubernetes.io/instance-type: m5.xlarge
        topology.kubernetes.io/zone: us-east-1a
    status:
      allocatable: { cpu: 3920m, memory: 14Gi, pods: 58 }
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-2
      ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true }]
    spec:
      nodeName: old-2
      containers: [{ name: web, image: web, resources: { requests: { cpu: 1500m, memory: 6Gi } } }]
