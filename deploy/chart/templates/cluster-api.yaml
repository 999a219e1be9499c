{{- if .Values.clusterApi.enabled }}
{{- $api := .Values.clusterApi }}
{{- /* Each kind is `plural` or `plural.group`. This gives each its group, and a machine or a config its template. */}}
{{- $kinds := dict }}
{{- range $key, $usual := dict "bootstrapConfigs" "bootstrap" "controlPlanes" "controlplane" "infrastructureMachines" "infrastructure" "infrastructureMachinePools" "infrastructure" }}
{{- $list := list }}
{{- range get $api $key | default list }}
{{- $name := splitn "." 2 . }}
{{- $group := $name._1 | default (print $usual ".cluster.x-k8s.io") }}
{{- $list = append $list (dict "group" $group "plural" $name._0 "templates" (print (trimSuffix "s" $name._0) "templates")) }}
{{- end }}
{{- $_ := set $kinds $key $list }}
{{- end }}
{{- $cloned := concat $kinds.bootstrapConfigs $kinds.infrastructureMachines }}
{{- /* A class with no catalog takes Azure's region from the AzureCluster. */}}
{{- $isAzure := false }}
{{- range concat $kinds.infrastructureMachines $kinds.infrastructureMachinePools }}
{{- $isAzure = or $isAzure (hasPrefix "azure" .plural) }}
{{- end }}
{{- $writes := not .Values.shadow }}
{{- if not $api.groupsOnly }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-machines, namespace: {{ quote $api.namespace }} }
rules:
  - { apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get] }
  {{- if $isAzure }}
  - { apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureclusters], verbs: [get] }
  {{- end }}
  - { apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list{{ if $writes }}, create, patch, delete{{ end }}] }
  {{- range $kinds.controlPlanes }}
  - { apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get] }
  {{- end }}
  {{- range $cloned }}
  - { apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [list{{ if $writes }}, create, delete{{ end }}] }
  - { apiGroups: [{{ .group }}], resources: [{{ .templates }}], verbs: [get{{ if $writes }}, patch{{ end }}] }
  {{- if and $writes (eq .plural "gcpmachines") }}
  # CAPG tells of a failed launch only in an event.
  - { apiGroups: [''], resources: [events], verbs: [list] }
  {{- end }}
  {{- end }}
{{ include "updraft.binding" (dict "root" . "kind" "Role" "role" "updraft-machines" "namespace" $api.namespace) }}
---
{{- end }}
{{- if or $api.groups $api.groupsOnly }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-groups, namespace: {{ quote $api.namespace }} }
rules:
  - { apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get] }
  {{- if $isAzure }}
  - { apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureclusters], verbs: [get] }
  {{- end }}
  - { apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinepools], verbs: [get, list{{ if $writes }}, patch{{ end }}] }
  - { apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list{{ if $writes }}, patch, delete{{ end }}] }
  - { apiGroups: [bootstrap.cluster.x-k8s.io], resources: [kubeadmconfigs, kubeadmconfigtemplates], verbs: [get] }
  {{- range $kinds.infrastructureMachines }}
  - { apiGroups: [{{ .group }}], resources: [{{ .templates }}], verbs: [get] }
  {{- end }}
  {{- range concat $kinds.controlPlanes $kinds.infrastructureMachinePools }}
  - { apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get] }
  {{- end }}
{{ include "updraft.binding" (dict "root" . "kind" "Role" "role" "updraft-groups" "namespace" $api.namespace) }}
---
{{- end }}
# A label on each of these says which API version to use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: updraft-machine-kinds }
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
    resourceNames:
      {{- if $isAzure }}
      - azureclusters.infrastructure.cluster.x-k8s.io
      {{- end }}
      {{- range $cloned }}
      - {{ .plural }}.{{ .group }}
      - {{ .templates }}.{{ .group }}
      {{- end }}
      {{- range concat $kinds.controlPlanes $kinds.infrastructureMachinePools }}
      - {{ .plural }}.{{ .group }}
      {{- end }}
{{ include "updraft.binding" (dict "root" . "kind" "ClusterRole" "role" "updraft-machine-kinds") }}
{{- end }}
