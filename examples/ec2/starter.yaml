# A first class and pool for EKS, and a Deployment that needs a node of them. docs/ec2.md leads up to this file.
# It is written for a cluster named prod: put in your own name, and check the subnets' tags.
apiVersion: updraft.dev/v1
kind: EC2NodeClass
metadata:
  name: starter
spec:
  # The output node_role_name of deploy/terraform/eks. Updraft makes the instance profile.
  role: updraft-prod-node
  # Each new release of the image replaces the nodes, within the pool's budget. To choose the moment, name a release.
  amiSelectorTerms: [{ alias: al2023@latest }]
  # Private subnets in the cluster's VPC, by their tags or as { id: subnet-… }.
  subnetSelectorTerms: [{ tags: { cluster: prod } }]
  # EKS gives this tag to the cluster's own security group.
  securityGroupSelectorTerms: [{ tags: { 'aws:eks:cluster-name': prod } }]
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata:
  name: starter
spec:
  template:
    spec:
      nodeClassRef: { kind: EC2NodeClass, name: starter }
      requirements:
        # Add spot once the interruption queue is there.
        - { key: updraft.dev/capacity-type, operator: In, values: [on-demand] }
        - { key: updraft.dev/instance-category, operator: In, values: [c, m, r] }
        - { key: updraft.dev/instance-generation, operator: Gt, values: ['4'] }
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
