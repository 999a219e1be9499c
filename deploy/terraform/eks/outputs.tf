output "helm_values" {
  description = "A values file for the chart. Only the image is left to name."
  value = yamlencode({
    clusterName = var.cluster_name
    aws = {
      region            = local.region
      roleArn           = var.identity == "irsa" ? aws_iam_role.controller.arn : ""
      interruptionQueue = aws_sqs_queue.interruptions.name
    }
  })

  # EKS gives a pod its identity only when the pod is created, so a release that uses these values must wait for it.
  depends_on = [aws_eks_pod_identity_association.controller, aws_iam_role_policy.controller]
}

output "node_role_name" {
  description = "For an EC2NodeClass's spec.role."
  value       = aws_iam_role.node.name
}

output "node_role_arn" {
  description = "The same role, for policies of your own."
  value       = aws_iam_role.node.arn
}

output "controller_role_arn" {
  description = "For the policy of a KMS key that does not defer to IAM, or is in another account."
  value       = aws_iam_role.controller.arn
}

output "cluster_security_group_id" {
  description = "The group that EKS made for the cluster. Nodes that are in it and the control plane reach each other."
  value       = data.aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
}

output "aws_auth_role" {
  description = "The item for mapRoles in the ConfigMap aws-auth, where create_access_entry is false."
  value = yamlencode([{
    rolearn  = aws_iam_role.node.arn
    username = "system:node:{{EC2PrivateDNSName}}"
    groups   = ["system:bootstrappers", "system:nodes"]
  }])
}
