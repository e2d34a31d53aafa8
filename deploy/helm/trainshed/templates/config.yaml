{{- $cluster := dict "namespace" .Release.Namespace "claim" .Values.volume.existingClaim }}
{{- if .Values.priorityClasses.create }}
{{- $classes := dict }}
{{- range $priority, $_ := .Values.priorityClasses.values }}
{{- $_ := set $classes $priority (printf "%s-%s" (include "trainshed.clusterName" $) $priority) }}
{{- end }}
{{- $_ := set $cluster "priority_classes" $classes }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "trainshed.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- merge (dict "kubernetes" (merge $cluster .Values.kubernetes)) .Values.settings | toYaml | nindent 4 }}
