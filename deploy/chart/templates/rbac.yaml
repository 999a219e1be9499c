{{- $writes := not .Values.shadow }}
{{- $issues := and $writes (not .Values.tls.secretName) }}
{{- $definitions := list }}
{{- $kinds := list }}
{{- $statuses := list }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $plural := base $path | trimSuffix ".updraft.dev.yaml" }}
{{- $definitions = append $definitions (print $plural ".updraft.dev") }}
{{- $kinds = append $kinds $plural }}
{{- $statuses = append $statuses (print $plural "/status") }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "updraft.metadata" (list . "updraft") | nindent 2 }}
  {{- $role := ternary (dict "eks.amazonaws.com/role-arn" .Values.aws.roleArn) dict (not (empty .Values.aws.roleArn)) }}
  {{- with (.Values.azure).clientId }}
  {{- $_ := set $role "azure.workload.identity/client-id" . }}
  {{- end }}
  annotations: {{ merge $role .Values.serviceAccount.annotations | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: updraft }
rules:
  - { apiGroups: [updraft.dev], resources: {{ toJson $kinds }}, verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch] }
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, resourcequotas]
    verbs: [list, watch]
  - { apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch] }
  - { apiGroups: [batch], resources: [jobs], verbs: [list, watch] }
  # CapacityBuffers, and the templates that they name.
  - { apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [podtemplates], verbs: [get] }
  - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
  - { apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [list, watch] }
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # A queue such as Kueue asks for nodes with these.
  - { apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch] }
  - { apiGroups: [""], resources: [podtemplates], verbs: [list, watch] }
  # Other projects' gangs.
  - { apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch] }
  - { apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch] }
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
    verbs: [list, watch]
  - { apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch] }
  - { apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch] }
  - { apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch] }
  - { apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads], verbs: [list, watch] }
  # These, and a ConfigMap in kube-system, show whether another autoscaler is running.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election, cluster-autoscaler]
    verbs: [list, watch]
  - { apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch] }
  - { apiGroups: [networking.k8s.io], resources: [servicecidrs], resourceNames: [kubernetes], verbs: [get] }
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $definitions }}
    verbs: [get, list, watch]
  {{- if $writes }}
  - { apiGroups: [updraft.dev], resources: {{ toJson $statuses }}, verbs: [patch] }
  - { apiGroups: [updraft.dev], resources: [nodeclaims, simulatedinstances], verbs: [create, patch, delete] }
  - { apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status, capacitybuffers/status], verbs: [patch] }
  # For its finalizer.
  - { apiGroups: [updraft.dev], resources: [nodepools], verbs: [patch] }
  - { apiGroups: [""], resources: [nodes], verbs: [patch, delete] }
  - { apiGroups: [""], resources: [nodes/status], verbs: [patch] }
  # Balloons and fences are pods, and a pending pod is steered to its node by a toleration.
  - { apiGroups: [""], resources: [pods], verbs: [create, patch, delete] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
  {{- end }}
  {{- if $issues }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [updraft]
    verbs: [get, list, watch, patch]
  {{- end }}
{{ include "updraft.binding" (dict "root" . "kind" "ClusterRole" "role" "updraft") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "updraft.metadata" (list . "updraft") | nindent 2 }}
rules:
  # Node classes may name any of these.
  - { apiGroups: [""], resources: [secrets], verbs: [get] }
  - { apiGroups: [""], resources: [configmaps], verbs: [get, list, watch] }
  {{- if $writes }}
  - { apiGroups: [""], resources: [configmaps], verbs: [create, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [updraft], verbs: [get, update] }
  {{- end }}
  {{- if $issues }}
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [updraft-tls, updraft-scheduler-tls]
    verbs: [list, watch, update]
  {{- end }}
{{ include "updraft.binding" (dict "root" . "kind" "Role" "role" "updraft" "namespace" .Release.Namespace) }}
---
# This and the next say where new nodes find the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-discovery, namespace: kube-public }
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get] }
{{ include "updraft.binding" (dict "root" . "kind" "Role" "role" "updraft-discovery" "namespace" "kube-public") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-discovery, namespace: default }
rules:
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get] }
{{ include "updraft.binding" (dict "root" . "kind" "Role" "role" "updraft-discovery" "namespace" "default") }}
