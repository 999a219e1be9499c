# A first class and pool for AKS, and a Deployment that needs a node of them. docs/azure.md leads up to this file.
# It is written for a cluster named prod: put in your own name.
apiVersion: updraft.dev/v1
kind: AzureNodeClass
metadata:
  name: starter
spec:
  # The region, the subnet, the node resource group and AKS's own image are all read from the cluster.
  bootstrap: AKS
  # Add the cluster's resourceGroup here if its node resource group has a name of your own, and not MC_….
  aks: { cluster: prod }
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata:
  name: starter
spec:
  template:
    spec:
      nodeClassRef: { kind: AzureNodeClass, name: starter }
      requirements:
        - { key: updraft.dev/capacity-type, operator: In, values: [on-demand] }
        - { key: karpenter.azure.com/sku-family, operator: In, values: [D, E, F] }
        - { key: kubernetes.io/arch, operator: In, values: [amd64] }
  limits: { cpu: 32 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: starter
spec:
  replicas: 1
  selector:
    matchLabels: { app: starter }
  template:
    metadata:
      labels: { app: starter }
    spec:
      nodeSelector: { updraft.dev/nodepool: starter }
      containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 1, memory: 1Gi }
