{{- /*
Renders nothing. It stops a release whose pods could run only on Karpenter's nodes, which they keep off.
`helm template` sees no cluster, and so checks nothing: `updraft doctor` then names the pods that wait.
*/}}
{{- if not .Values.allowKarpenterNodes }}
{{- $found := dict }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $fits := not (hasKey $labels "updraft.dev/managed") }}
{{- range $key, $value := $.Values.nodeSelector }}
{{- $fits = and $fits (eq (get $labels $key) $value) }}
{{- end }}
{{- range $taint := dig "spec" "taints" list . }}
{{- /* Kubernetes' own taints, as on a node that is cordoned or not ready, come and go. */}}
{{- $tolerated := or (eq $taint.effect "PreferNoSchedule") (hasPrefix "node.kubernetes.io/" $taint.key) }}
{{- range $.Values.tolerations }}
{{- $tolerated = or $tolerated (not .key) (eq (.key | default "") $taint.key) }}
{{- end }}
{{- $fits = and $fits $tolerated }}
{{- end }}
{{- if $fits }}
{{- $_ := set $found (ternary "karpenter" "other" (hasKey $labels "karpenter.sh/nodepool")) true }}
{{- end }}
{{- end }}
{{- if and $found.karpenter (not $found.other) }}
{{- fail "Every node that could run Updraft's pods is Karpenter's, and they keep off those, since Karpenter's nodes go when it does. Add a node group for them. On EKS Auto Mode, with a Fargate profile, or if Karpenter stays, set allowKarpenterNodes=true." }}
{{- end }}
{{- end }}
