# The role that nodes run as. Updraft makes its instance profile, for each class that names it in spec.role.

locals {
  aws_policies = "arn:${local.partition}:iam::aws:policy"
  is_ipv6      = one(data.aws_eks_cluster.this.kubernetes_network_config[*].ip_family) == "ipv6"
}

resource "aws_iam_role" "node" {
  name                 = "${local.name}-node"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "ec2.${data.aws_partition.current.dns_suffix}" }
      Action    = "sts:AssumeRole"
    }]
  })
}

resource "aws_iam_role_policy_attachment" "node" {
  for_each   = toset(["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"])
  role       = aws_iam_role.node.name
  policy_arn = "${local.aws_policies}/${each.key}"
}

resource "aws_iam_role_policy_attachment" "node_extras" {
  for_each   = var.node_policy_arns
  role       = aws_iam_role.node.name
  policy_arn = each.value
}

# AWS manages no policy for the CNI on IPv6: the actions are those of docs/iam-policy.md in amazon-vpc-cni-k8s.
# It is made for either family, because a count cannot depend on a cluster that is read only during the apply.
resource "aws_iam_policy" "cni_ipv6" {
  count = var.attach_cni_policy ? 1 : 0
  name  = "${local.name}-cni-ipv6"
  tags  = var.tags
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Effect = "Allow"
        Action = [
          "ec2:AssignIpv6Addresses",
          "ec2:DescribeInstanceTypes",
          "ec2:DescribeInstances",
          "ec2:DescribeNetworkInterfaces",
          "ec2:DescribeSubnets",
          "ec2:DescribeTags",
        ]
        Resource = "*"
      },
      {
        Effect   = "Allow"
        Action   = "ec2:CreateTags"
        Resource = "arn:${local.partition}:ec2:${local.region}:*:network-interface/*"
      },
    ]
  })
}

resource "aws_iam_role_policy_attachment" "cni" {
  count      = var.attach_cni_policy ? 1 : 0
  role       = aws_iam_role.node.name
  policy_arn = local.is_ipv6 ? aws_iam_policy.cni_ipv6[0].arn : "${local.aws_policies}/AmazonEKS_CNI_Policy"
}

resource "aws_eks_access_entry" "node" {
  count         = var.create_access_entry ? 1 : 0
  cluster_name  = var.cluster_name
  principal_arn = aws_iam_role.node.arn
  type          = "EC2_LINUX"
  tags          = var.tags

  lifecycle {
    precondition {
      condition     = one(data.aws_eks_cluster.this.access_config[*].authentication_mode) != "CONFIG_MAP"
      error_message = "The cluster takes no access entries. Change its authentication mode to API_AND_CONFIG_MAP, or set create_access_entry = false and add the output aws_auth_role to aws-auth."
    }
  }
}
