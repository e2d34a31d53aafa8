{{- $theCharts := dict
  "settings.host" "the server listens on its pod's address. Remove it"
  "settings.port" "the Service leads to the server's port. Remove it"
  "settings.tensorboard_port" "the Service leads to TensorBoard's port. Remove it"
  "settings.kubernetes" "move these to the value `kubernetes`"
  "settings.database_url" "it would lie in a ConfigMap. Put it in a Secret, and name that as postgresql.existingSecret"
  "settings.metrics_token" "it would lie in a ConfigMap. Give TRAINSHED_METRICS_TOKEN from a Secret, under extraEnv"
  "kubernetes.namespace" "jobs run in the release's namespace. Remove it"
  "kubernetes.claim" "name it as volume.existingClaim"
  "kubernetes.mount_path" "the chart mounts the volume. Remove it"
  "kubernetes.kubeconfig" "the server uses its pod's ServiceAccount. Remove it"
}}
{{- range $section := list "settings" "kubernetes" }}
{{- range $key, $_ := index $.Values $section }}
{{- with get $theCharts (printf "%s.%s" $section $key) }}{{ fail (printf "%s.%s: %s." $section $key .) }}{{ end }}
{{- end }}
{{- end }}

{{- $cluster := dict
  "namespace" .Release.Namespace
  "claim" (include "trainshed.claim" .)
  "mount_path" (include "trainshed.mountPath" .)
  "image_pull_secrets" .Values.imagePullSecrets
}}
{{- if .Values.priorityClasses.create }}
{{- $classes := dict }}
{{- range $priority, $_ := .Values.priorityClasses.values }}
{{- $_ := set $classes $priority (printf "%s-%s" (include "trainshed.clusterName" $) $priority) }}
{{- end }}
{{- $_ := set $cluster "priority_classes" $classes }}
{{- end }}
{{- $settings := dict "host" "0.0.0.0" "port" 8470 "kubernetes" (mergeOverwrite $cluster .Values.kubernetes) }}
{{- with .Values.ingress.host }}
{{- $_ := set $settings "public_url" (printf "%s://%s" (include "trainshed.ingressScheme" $) .) }}
{{- with $.Values.ingress.tensorboardHost }}
{{- if eq . $.Values.ingress.host }}{{ fail "ingress.tensorboardHost: it must differ from ingress.host." }}{{ end }}
{{- $_ := set $settings "tensorboard_url" (printf "%s://%s" (include "trainshed.ingressScheme" $) .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- mergeOverwrite $settings .Values.settings | toYaml | nindent 4 }}
