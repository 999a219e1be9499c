{{- if and .Values.webhooks.enabled (not .Values.shadow) }}
{{- if and .Values.tls.secretName (not (or .Values.tls.certManagerCertificate .Values.tls.caBundle)) }}
{{- fail "With tls.secretName, nothing gives the webhooks its CA: set tls.certManagerCertificate or tls.caBundle." }}
{{- end }}
{{- if and (or .Values.tls.certManagerCertificate .Values.tls.caBundle) (not .Values.tls.secretName) }}
{{- fail "Without tls.secretName, Updraft gives the webhooks its own CA: set it, or unset tls.certManagerCertificate and tls.caBundle." }}
{{- end }}
{{- if and .Values.tls.certManagerCertificate .Values.tls.caBundle }}
{{- fail "cert-manager would overwrite tls.caBundle: set it or tls.certManagerCertificate, not both." }}
{{- end }}
{{- range $route, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: updraft
  annotations:
    # Or AKS rewrites namespaceSelector, and the next server-side apply fails on the conflict.
    admissions.enforcer/disabled: "true"
    {{- with $.Values.tls.certManagerCertificate }}
    cert-manager.io/inject-ca-from: {{ printf "%s/%s" $.Release.Namespace . | quote }}
    {{- end }}
webhooks:
  - name: {{ $route }}.updraft.dev
    # Whoever issues the certificate adds the CA, so that applying this again changes nothing.
    clientConfig:
      service: { name: updraft, namespace: {{ quote $.Release.Namespace }}, port: {{ $.Values.service.port }}, path: /{{ $route }} }
      {{- with $.Values.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}] }
    rules:
      {{- if eq $route "mutate" }}
      - { apiGroups: [""], apiVersions: [v1], resources: [pods, nodes], operations: [CREATE] }
      {{- else }}
      - apiGroups: [updraft.dev]
        apiVersions: [v1]
        resources: [nodepools, nodeoverlays, balloons, instancecatalogs, azurenodeclasses, clusterapigroupnodeclasses, clusterapinodeclasses, ec2nodeclasses, qemunodeclasses, simulatednodeclasses]
        operations: [CREATE, UPDATE]
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, replicasets, daemonsets]
        operations: [CREATE, UPDATE]
      - { apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE] }
      {{- end }}
{{- end }}
{{- end }}
