# The role that Updraft's own pods run as.

data "aws_iam_openid_connect_provider" "cluster" {
  count = var.identity == "irsa" ? 1 : 0
  url   = data.aws_eks_cluster.this.identity[0].oidc[0].issuer
}

locals {
  service_account = "updraft"

  # Either way, only this cluster's one ServiceAccount may assume the role.
  pod_identity_trust = {
    Effect    = "Allow"
    Principal = { Service = "pods.eks.amazonaws.com" }
    Action    = ["sts:AssumeRole", "sts:TagSession"]
    Condition = {
      StringEquals = {
        "aws:RequestTag/eks-cluster-arn"            = data.aws_eks_cluster.this.arn
        "aws:RequestTag/kubernetes-namespace"       = var.namespace
        "aws:RequestTag/kubernetes-service-account" = local.service_account
      }
    }
  }
  irsa_trust = [for issuer in data.aws_iam_openid_connect_provider.cluster : {
    Effect    = "Allow"
    Principal = { Federated = issuer.arn }
    Action    = "sts:AssumeRoleWithWebIdentity"
    Condition = {
      StringEquals = {
        "${trimprefix(issuer.url, "https://")}:aud" = "sts.amazonaws.com"
        "${trimprefix(issuer.url, "https://")}:sub" = "system:serviceaccount:${var.namespace}:${local.service_account}"
      }
    }
  }]

  policies = "${path.module}/../../iam"
  policy = jsondecode(templatefile("${local.policies}/ec2-policy.json", {
    PARTITION      = local.partition
    REGION         = local.region
    ACCOUNT        = local.account
    CLUSTER_NAME   = var.cluster_name
    NODE_ROLE      = aws_iam_role.node.name
    QUEUE          = aws_sqs_queue.interruptions.name
    PARAMETER_PATH = coalesce(var.parameter_path, local.name)
  }))
  kms_policy = jsondecode(templatefile("${local.policies}/ec2-kms-policy.json", { KMS_KEY_ARN = "" }))

  # Further node roles get whatever the policy grants on the first.
  node_role_statements = [
    for statement in local.policy.Statement : merge(statement, { Resource = var.additional_node_role_arns })
    if contains(flatten([statement.Resource]), "arn:${local.partition}:iam::${local.account}:role/${aws_iam_role.node.name}")
  ]
  ebs_key_statements = [
    for statement in local.kms_policy.Statement : merge(statement, { Resource = var.ebs_kms_key_arns })
  ]
  parameter_key_statement = {
    Sid       = "ReadSecureStrings"
    Effect    = "Allow"
    Action    = "kms:Decrypt"
    Resource  = var.parameter_kms_key_arns
    Condition = { StringLike = { "kms:ViaService" = "ssm.${local.region}.*" } }
  }
  # EC2 makes this role at an account's first spot launch, if the caller may. As a resource here, it would clash with
  # one that exists, and be destroyed under the account's other users of spot.
  spot_role_statement = {
    Sid       = "LetEC2MakeItsSpotRole"
    Effect    = "Allow"
    Action    = "iam:CreateServiceLinkedRole"
    Resource  = ["arn:${local.partition}:iam::${local.account}:role/aws-service-role/spot.amazonaws.com/*"]
    Condition = { StringEquals = { "iam:AWSServiceName" = "spot.amazonaws.com" } }
  }
  extra_statements = concat(
    local.node_role_statements,
    local.ebs_key_statements,
    [local.parameter_key_statement, local.spot_role_statement],
  )
  extra_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.extra_statements : statement if length(statement.Resource) > 0]
  })
}

resource "aws_iam_role" "controller" {
  name                 = "${local.name}-controller"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
  assume_role_policy = (
    var.identity == "irsa"
    ? jsonencode({ Version = "2012-10-17", Statement = local.irsa_trust })
    : jsonencode({ Version = "2012-10-17", Statement = [local.pod_identity_trust] })
  )
}

# A role's inline policies may have 10,240 characters in all, and a managed policy 6,144. So the large one is inline,
# and what grows with the variables is managed.
resource "aws_iam_role_policy" "controller" {
  name   = "updraft"
  role   = aws_iam_role.controller.name
  policy = jsonencode(local.policy)
}

resource "aws_iam_policy" "controller_extras" {
  name   = "${local.name}-controller-extras"
  policy = local.extra_policy
  tags   = var.tags

  lifecycle {
    precondition {
      condition     = length(local.extra_policy) <= 6144
      error_message = "The further roles and keys make a policy of ${length(local.extra_policy)} characters, and IAM takes 6144. Name several at once, with a * in the ARN."
    }
  }
}

resource "aws_iam_role_policy_attachment" "controller_extras" {
  role       = aws_iam_role.controller.name
  policy_arn = aws_iam_policy.controller_extras.arn
}

resource "aws_eks_pod_identity_association" "controller" {
  count           = var.identity == "pod-identity" ? 1 : 0
  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = local.service_account
  role_arn        = aws_iam_role.controller.arn
  tags            = var.tags
}
