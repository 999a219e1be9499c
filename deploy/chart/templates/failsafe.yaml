{{/* What a failsafe may do. Takes the root, a name and annotations. */}}
{{- define "updraft.failsafeAccess" -}}
{{- $root := .root -}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "updraft.metadata" (list $root .name) | nindent 2 }}
  annotations: {{ toJson .annotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ .name }}, annotations: {{ toJson .annotations }} }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, patch] }
{{ include "updraft.binding" (dict "root" $root "kind" "ClusterRole" "role" .name "account" .name "annotations" .annotations) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "updraft.metadata" (list $root .name) | nindent 2 }}
  annotations: {{ toJson .annotations }}
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [updraft], verbs: [get] }
  # For fences.
  - { apiGroups: [""], resources: [pods], verbs: [list, delete] }
{{ include "updraft.binding" (dict "root" $root "kind" "Role" "role" .name "account" .name "namespace" $root.Release.Namespace "annotations" .annotations) }}
{{- end }}

{{/* The spec of a failsafe's Job. Takes the root, a name and flags. */}}
{{- define "updraft.failsafeJob" -}}
{{- $values := .root.Values -}}
activeDeadlineSeconds: 240
backoffLimit: 2
template:
  metadata:
    labels: {{ merge (dict "app.kubernetes.io/name" .name "updraft.dev/failsafe" "true") $values.podLabels | toJson }}
    annotations: {{ toJson $values.podAnnotations }}
  spec:
    serviceAccountName: {{ .name }}
    restartPolicy: Never
    imagePullSecrets: {{ toJson $values.image.pullSecrets }}
    nodeSelector: {{ toJson $values.nodeSelector }}
    # The nodes that it must open may be the only ones left.
    tolerations:
      {{- range list "unregistered" "held" "planned" "disrupted" }}
      - { key: updraft.dev/{{ . }}, operator: Exists }
      {{- end }}
      - { key: node.kubernetes.io/unschedulable, operator: Exists }
      {{- range $values.tolerations }}
      - {{ toJson . }}
      {{- end }}
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference: { matchExpressions: {{ include "updraft.steadyNodes" .root }} }
    enableServiceLinks: false
    securityContext: {{ include "updraft.podSecurity" . }}
    containers:
      - name: open-nodes
        image: {{ include "updraft.image" .root }}
        args: {{ concat (list "open-nodes" (print "--updraft-namespace=" .root.Release.Namespace)) .flags | toJson }}
        # With no requests it fits on a full node, so it preempts nothing.
        resources: { requests: { cpu: "0", memory: "0" }, limits: { memory: 256Mi } }
        securityContext: {{ include "updraft.containerSecurity" . }}
{{- end }}

{{- if and .Values.failsafe.enabled (not .Values.shadow) }}
{{- $name := "updraft-failsafe" }}
{{ include "updraft.failsafeAccess" (dict "root" . "name" $name "annotations" dict) }}
---
# Lifts Updraft's taints and cordons once it has been down for some minutes.
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "updraft.metadata" (list . $name) | nindent 2 }}
spec:
  schedule: {{ quote .Values.failsafe.schedule }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- include "updraft.failsafeJob" (dict "root" . "name" $name "flags" list) | nindent 6 }}
{{- $name = "updraft-uninstall" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{ include "updraft.failsafeAccess" (dict "root" . "name" $name "annotations" $hook) }}
---
# Does the same after `helm uninstall`, as soon as the last replica has stopped.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "updraft.metadata" (list . $name) | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec: {{- include "updraft.failsafeJob" (dict "root" . "name" $name "flags" (list "--silence=15s" "--wait=90s")) | nindent 2 }}
{{- end }}
