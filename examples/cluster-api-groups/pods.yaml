apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 6
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources: { requests: { cpu: 1, memory: 2Gi } }
---
apiVersion: v1
kind: Pod
metadata: { name: trainer }
spec:
  nodeSelector: { team: ml }
  tolerations: [{ key: nvidia.com/gpu, operator: Exists }]
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { cpu: 6, nvidia.com/gpu: 1 } }
