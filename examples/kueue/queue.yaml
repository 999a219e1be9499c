# A Kueue queue whose Jobs start only once Updraft has all of their nodes. docs/queues.md walks through it.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: updraft
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  retryStrategy:
    backoffLimitCount: 10
    backoffBaseSeconds: 180
  # Keeps the pods in the zone where their room is booked.
  podSetUpdates:
    nodeSelector:
      - key: topology.kubernetes.io/zone
        valueFromProvisioningClassDetail: zone
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: updraft
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters:
    apiGroup: kueue.x-k8s.io
    kind: ProvisioningRequestConfig
    name: updraft
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: updraft
spec:
  nodeLabels:
    updraft.dev/managed: 'true'
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: training
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: updraft
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 64
  admissionChecksStrategy:
    admissionChecks:
      - name: updraft
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: training
  namespace: default
spec:
  clusterQueue: training
