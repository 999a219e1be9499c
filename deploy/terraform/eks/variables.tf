variable "cluster_name" {
  description = "The EKS cluster's exact name."
  type        = string
}

variable "name" {
  description = "Begins the name of everything that is made. The default is updraft-CLUSTER. Roles are global, so set it if two regions have clusters of one name."
  type        = string
  default     = null

  validation {
    condition     = var.name == null || can(regex("^[\\w-]{1,40}$", var.name))
    error_message = "Use up to 40 letters, digits, \"-\" or \"_\"."
  }
}

variable "identity" {
  description = "How the controller gets its role: pod-identity, which needs the add-on eks-pod-identity-agent, or irsa, which needs the cluster's OIDC provider in IAM."
  type        = string
  default     = "pod-identity"

  validation {
    condition     = contains(["pod-identity", "irsa"], var.identity)
    error_message = "Give pod-identity or irsa."
  }
}

variable "namespace" {
  description = "The one that the chart is installed in."
  type        = string
  default     = "updraft-system"
}

variable "create_access_entry" {
  description = "Lets the node role join. Turn it off only if the cluster takes no access entries, and add the output aws_auth_role to aws-auth."
  type        = bool
  default     = true
}

variable "attach_cni_policy" {
  description = "Gives the node role the VPC CNI's policy for the cluster's IP family. Turn it off if aws-node has a role of its own, or you use another CNI."
  type        = bool
  default     = true
}

variable "node_policy_arns" {
  description = "More policies for the node role, each under a key of your choice."
  type        = map(string)
  default     = {}
}

variable "additional_node_role_arns" {
  description = "Other roles that node classes or their launch templates give to nodes, such as Karpenter's. Each needs an access entry of its own."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.additional_node_role_arns : can(regex("^arn:[\\w-]+:iam::\\d{12}:role/.", arn))])
    error_message = "Give each role's whole ARN, with its path, and not its name or its instance profile."
  }
}

variable "ebs_kms_key_arns" {
  description = "Your own keys that encrypt nodes' volumes or images. The account's default key for EBS belongs here too, unless it is aws/ebs."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.ebs_kms_key_arns : can(regex("^arn:[\\w-]+:kms:[\\w-]+:\\d{12}:key/.", arn))])
    error_message = "Give each key's ARN. IAM does not match a key by its id or its alias."
  }
}

variable "parameter_path" {
  description = "The path, with no slash at either end, of the SSM parameters that node classes may name. The default is the same as name."
  type        = string
  default     = null

  validation {
    condition     = var.parameter_path == null || can(regex("^[\\w.-]+(/[\\w.-]+)*$", var.parameter_path))
    error_message = "Give a path such as platform/nodes, with no slash at either end."
  }
}

variable "parameter_kms_key_arns" {
  description = "Your own keys that encrypt SecureStrings under parameter_path."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.parameter_kms_key_arns : can(regex("^arn:[\\w-]+:kms:[\\w-]+:\\d{12}:key/.", arn))])
    error_message = "Give each key's ARN. IAM does not match a key by its id or its alias."
  }
}

variable "permissions_boundary_arn" {
  description = "A permissions boundary for both roles."
  type        = string
  default     = null
}

variable "tags" {
  description = "For everything that is made."
  type        = map(string)
  default     = {}
}
