{{- $self := list . "updraft" }}
{{- $tls := .Values.tls }}
{{- $ports := .Values.ports }}
{{- if eq (int $ports.https) (int $ports.metrics) }}
{{- fail "ports.https and ports.metrics are the same: give each its own port." }}
{{- end }}
{{- range .Values.env }}
{{- if and $.Values.aws.region (eq .name "AWS_REGION") }}
{{- fail "The region is in both aws.region and env: remove AWS_REGION from env." }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "updraft.metadata" $self | nindent 2 }}
spec:
  replicas: {{ ternary 1 .Values.replicas .Values.shadow }}
  {{- if .Values.hostNetwork }}
  # The old replicas may hold the ports of every node, so one stops before a new one starts.
  strategy: { rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } }
  {{- else }}
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  {{- end }}
  selector: { matchLabels: { app.kubernetes.io/name: updraft } }
  template:
    metadata:
      {{- $labels := dict "app.kubernetes.io/name" "updraft" }}
      {{- /* EKS and AKS give a pod its identity only when the pod is created, so a new one must bring new pods. */}}
      {{- $role := ternary (dict "checksum/role" (sha256sum .Values.aws.roleArn)) dict (not (empty .Values.aws.roleArn)) }}
      {{- with (.Values.azure).clientId }}
      {{- $_ := set $labels "azure.workload.identity/use" "true" }}
      {{- $_ := set $role "checksum/identity" (sha256sum .) }}
      {{- end }}
      labels: {{ merge $labels .Values.podLabels | toJson }}
      annotations: {{ merge $role .Values.podAnnotations | toJson }}
    spec:
      {{- include "updraft.pod" $self | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: updraft
          image: {{ include "updraft.image" . }}
          args:
            - serve
            - --cluster-name={{ required "Name the cluster, as in --set clusterName=prod. On EKS, give its exact name." .Values.clusterName }}
            - --namespace={{ .Release.Namespace }}
            - --port={{ $ports.https }}
            - --health-port={{ $ports.metrics }}
            - --scope={{ .Values.scope }}
            - --impossible-pods={{ .Values.impossiblePods }}
            - --log-level={{ .Values.logLevel }}
            {{- with .Values.clusterEndpoint }}
            - {{ print "--cluster-endpoint=" . | quote }}
            {{- end }}
            {{- with .Values.aws.interruptionQueue }}
            - {{ print "--interruption-queue=" . | quote }}
            {{- end }}
            {{- if .Values.shadow }}
            - --shadow
            - --shadow-token-file=/etc/updraft/shadow/token
            {{- end }}
            {{- if include "updraft.scheduler" . }}
            - {{ print "--scheduler-name=" .Values.scheduler.name | quote }}
            {{- end }}
            {{- if or (include "updraft.scheduler" .) .Values.scheduler.selfManaged }}
            - --mark-for-extender
            {{- end }}
            {{- if $tls.secretName }}
            - --tls-cert-file=/etc/updraft/serving/tls.crt
            - --tls-key-file=/etc/updraft/serving/tls.key
            {{- end }}
            {{- if $tls.clientCaSecretName }}
            - --client-ca-file=/etc/updraft/clients/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # The pod's own address suits IPv4 and IPv6 clusters alike.
            - { name: UPDRAFT_HOST, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            {{- with .Values.aws.region }}
            - { name: AWS_REGION, value: {{ quote . }} }
            {{- end }}
            {{- with and (not .Values.shadow) (.Values.azure).bootstrapTokenSecret }}
            - { name: AKS_BOOTSTRAP_TOKEN_SECRET, value: {{ quote . }} }
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: https, containerPort: {{ $ports.https }} }
            - { name: metrics, containerPort: {{ $ports.metrics }} }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, timeoutSeconds: 5, failureThreshold: 6 }
          # Calls keep coming until every node has dropped this pod from the Service.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: {{ toJson .Values.resources }}
          securityContext: {{ include "updraft.containerSecurity" . }}
          volumeMounts:
            {{- if .Values.shadow }}
            - { name: shadow, mountPath: /etc/updraft/shadow, readOnly: true }
            {{- end }}
            {{- if $tls.secretName }}
            - { name: serving, mountPath: /etc/updraft/serving, readOnly: true }
            {{- end }}
            {{- if $tls.clientCaSecretName }}
            - { name: clients, mountPath: /etc/updraft/clients, readOnly: true }
            {{- end }}
      volumes:
        {{- if .Values.shadow }}
        - { name: shadow, secret: { secretName: updraft-shadow } }
        {{- end }}
        {{- with $tls.secretName }}
        - { name: serving, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- with $tls.clientCaSecretName }}
        - { name: clients, secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] } }
        {{- end }}
{{- if .Values.shadow }}
---
# Whoever may read this may see pods' names in /shadow.
apiVersion: v1
kind: Secret
metadata: {{- include "updraft.metadata" (list . "updraft-shadow") | nindent 2 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace "updraft-shadow" | dig "data" "token" (randAlphaNum 32 | b64enc) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "updraft.metadata" $self | nindent 2 }}
spec:
  selector: { app.kubernetes.io/name: updraft }
  # The extender's assumed pods are in one replica's memory, so a scheduler should stay with that replica.
  sessionAffinity: ClientIP
  ports:
    - { name: https, port: {{ .Values.service.port }}, targetPort: https }
    - { name: metrics, port: 8080, targetPort: metrics }
{{ include "updraft.budget" $self }}
