# Pods that get GPUs through Dynamic Resource Allocation, from zero nodes. It needs Kubernetes 1.34.
#
# Updraft knows what NVIDIA's driver publishes on EC2's and Azure's GPU types, so no overlay is needed. The claim
# asks for a card with at least 20Gi, which rules out the cheaper T4 types.
apiVersion: updraft.dev/v1
kind: SimulatedNodeClass
metadata:
  name: devices
spec:
  bootDelay: 2s
  devicePluginDelay: 5s # The ResourceSlices come this long after the node is Ready.
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata:
  name: devices
spec:
  template:
    spec:
      nodeClassRef: { kind: SimulatedNodeClass, name: devices }
      requirements:
        - { key: updraft.dev/instance-category, operator: In, values: [g] }
  limits: { nodes: 4 }
---
# In a real cluster, the chart of NVIDIA's driver installs this class.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.nvidia.com
spec:
  selectors:
    - cel:
        expression: device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('20Gi')) >= 0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 2
  selector:
    matchLabels: { app: inference }
  template:
    metadata:
      labels: { app: inference }
    spec:
      nodeSelector: { updraft.dev/nodepool: devices }
      resourceClaims:
        - { name: gpu, resourceClaimTemplateName: large-gpu }
      containers:
        - name: server
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 1, memory: 4Gi }
            claims: [{ name: gpu }]
