# Nodes from a launch template that Terraform owns. Updraft reads it and never changes it:
#
#   resource "aws_launch_template" "workers" {
#     name     = "workers"
#     image_id = var.image_id
#     vpc_security_group_ids = [aws_security_group.nodes.id]
#     iam_instance_profile { name = "nodes" }
#     metadata_options { http_tokens = "required" }
#     user_data = base64encode(<<-SCRIPT
#       #!/bin/sh
#       @@updraft.hugepagesScript@@
#       echo KUBELET_EXTRA_ARGS=@@updraft.kubeletFlags@@ > /etc/default/kubelet
#       kubeadm join --config /etc/kubeadm/join.yaml
#     SCRIPT
#     )
#   }
#
# Each `terraform apply` that changes it makes a new version, and the nodes are replaced within the
# pool's budget. To choose the moment yourself, name a version by its number.
apiVersion: updraft.dev/v1
kind: EC2NodeClass
metadata:
  name: workers
spec:
  launchTemplate: { name: workers, version: $Latest }
  subnetSelectorTerms: [{ tags: { cluster: prod } }]
  bootstrap: Template
---
apiVersion: updraft.dev/v1
kind: NodePool
metadata:
  name: workers
spec:
  template:
    spec:
      nodeClassRef: { kind: EC2NodeClass, name: workers }
      requirements:
        - { key: updraft.dev/capacity-type, operator: In, values: [spot, on-demand] }
        - { key: updraft.dev/instance-category, operator: In, values: [c, m, r] }
  maxHourlyCost: '10'
  disruption:
    budgets: [{ nodes: '1' }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      nodeSelector: { updraft.dev/nodepool: workers }
      containers:
        - name: web
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 1, memory: 2Gi }
