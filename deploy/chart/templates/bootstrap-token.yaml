{{- with and (not .Values.shadow) (.Values.azure).bootstrapTokenSecret }}
# New nodes sign in to AKS with this token. No other Secret of kube-system may be read.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-bootstrap-token, namespace: kube-system }
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: updraft-bootstrap-token, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: updraft-bootstrap-token }
subjects: [{ kind: ServiceAccount, name: updraft, namespace: {{ quote $.Release.Namespace }} }]
{{- end }}
