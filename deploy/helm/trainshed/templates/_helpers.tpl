{{/* For objects that belong to the whole cluster, which several releases may share. */}}
{{- define "trainshed.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}
{{- end }}

{{- define "trainshed.labels" -}}
app.kubernetes.io/name: trainshed
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
