# The queue that tells Updraft of instances that are about to end, and the rules that fill it.

locals {
  event_patterns = jsondecode(file("${path.module}/event-patterns.json"))
}

resource "aws_sqs_queue" "interruptions" {
  name = local.name
  # Long enough to outlast a restart of the controller.
  message_retention_seconds = 900
  # EventBridge cannot write to a queue under the KMS key that AWS manages for SQS, but it can with SQS's own keys.
  sqs_managed_sse_enabled = true
  tags                    = var.tags
}

resource "aws_sqs_queue_policy" "interruptions" {
  queue_url = aws_sqs_queue.interruptions.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        # A message drains a node, so no other rule, in this account or another, may send one.
        Sid       = "OnlyTheseRulesSend"
        Effect    = "Allow"
        Principal = { Service = "events.amazonaws.com" }
        Action    = "sqs:SendMessage"
        Resource  = aws_sqs_queue.interruptions.arn
        Condition = { ArnEquals = { "aws:SourceArn" = [for rule in aws_cloudwatch_event_rule.interruptions : rule.arn] } }
      },
      {
        Sid       = "OnlyOverTLS"
        Effect    = "Deny"
        Principal = "*"
        Action    = "sqs:*"
        Resource  = aws_sqs_queue.interruptions.arn
        Condition = { Bool = { "aws:SecureTransport" = "false" } }
      },
    ]
  })
}

resource "aws_cloudwatch_event_rule" "interruptions" {
  for_each      = local.event_patterns
  name          = "${local.name}-${each.key}"
  event_pattern = jsonencode(each.value)
  tags          = var.tags
}

resource "aws_cloudwatch_event_target" "interruptions" {
  for_each  = local.event_patterns
  rule      = aws_cloudwatch_event_rule.interruptions[each.key].name
  target_id = "updraft"
  arn       = aws_sqs_queue.interruptions.arn
}
