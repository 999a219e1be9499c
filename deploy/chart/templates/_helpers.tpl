{{/* Whether the second scheduler runs: "true" or empty. */}}
{{- define "updraft.scheduler" -}}
{{- if and .Values.scheduler.enabled (not .Values.shadow) }}true{{ end -}}
{{- end }}

{{/* Whether the device plugin runs: "true" or empty. */}}
{{- define "updraft.devicePlugin" -}}
{{- if and .Values.devicePlugin.enabled (not .Values.shadow) }}true{{ end -}}
{{- end }}

{{- define "updraft.image" -}}
{{- $repository := required "No image is published: build deploy/Dockerfile and push it. Then name it and the cluster, as in --set image.repository=REPOSITORY --set clusterName=prod." .Values.image.repository -}}
{{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/* Takes the root and a name. */}}
{{- define "updraft.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels: { app.kubernetes.io/name: {{ index . 1 }}, app.kubernetes.io/part-of: updraft }
{{- end }}

{{/* Neither Helm nor Argo CD deletes what has these. */}}
{{- define "updraft.keep" -}}
{ helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Delete=false,Prune=false" }
{{- end }}

{{/* Takes the root, the kind, name and namespace of a role, the binding's name and annotations, and the ServiceAccount's name. */}}
{{- define "updraft.binding" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | default .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .role }} }
subjects:
  - { kind: ServiceAccount, name: {{ .account | default "updraft" }}, namespace: {{ quote .root.Release.Namespace }} }
{{- end }}

{{/* Matches the nodes that no autoscaler may remove. Updraft's own have Karpenter's label too. */}}
{{- define "updraft.steadyNodes" -}}
[{ key: updraft.dev/managed, operator: DoesNotExist }
{{- if not .Values.allowKarpenterNodes }}, { key: karpenter.sh/nodepool, operator: DoesNotExist }{{ end }}]
{{- end }}

{{/* What the pods of both Deployments share. Takes the root and a name. */}}
{{- define "updraft.pod" -}}
{{- $values := (index . 0).Values -}}
serviceAccountName: {{ index . 1 }}
priorityClassName: {{ quote $values.priorityClassName }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
enableServiceLinks: false
securityContext: {{ include "updraft.podSecurity" . }}
affinity:
  # Updraft must not depend on a node that it may remove, or that goes with the autoscaler that it replaces.
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: {{ include "updraft.steadyNodes" (index . 0) }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: { matchLabels: { app.kubernetes.io/name: {{ index $ 1 }} } }
  {{- end }}
{{- end }}

{{- define "updraft.podSecurity" -}}
{ runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
{{- end }}

{{- define "updraft.containerSecurity" -}}
{ allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
{{- end }}

{{/* One pod at a time may be evicted. Takes the root and a name. */}}
{{- define "updraft.budget" -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "updraft.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: {{ index . 1 }} } }
{{- end }}
