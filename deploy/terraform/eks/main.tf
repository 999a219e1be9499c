# What Updraft needs in AWS, for an EKS cluster that already exists. docs/ec2.md shows how to use it.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

data "aws_partition" "current" {}

data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

locals {
  # The cluster's ARN is arn:PARTITION:eks:REGION:ACCOUNT:cluster/NAME.
  partition = split(":", data.aws_eks_cluster.this.arn)[1]
  region    = split(":", data.aws_eks_cluster.this.arn)[3]
  account   = split(":", data.aws_eks_cluster.this.arn)[4]

  # A role's or a rule's name takes 64 characters, and a cluster's may have 100. The digest keeps long names apart.
  short_cluster_name = (
    length(var.cluster_name) <= 32
    ? var.cluster_name
    : "${substr(var.cluster_name, 0, 23)}-${substr(sha256(var.cluster_name), 0, 8)}"
  )
  name = coalesce(var.name, "updraft-${local.short_cluster_name}")
}
