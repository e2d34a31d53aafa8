{{/* For objects that belong to the whole cluster, which several releases may share. */}}
{{- define "trainshed.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}
{{- end }}

{{- define "trainshed.labels" -}}
app.kubernetes.io/name: trainshed
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "trainshed.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels: {{- include "trainshed.labels" . | nindent 2 }}
{{- end }}

{{- define "trainshed.claim" -}}
{{ .Values.volume.existingClaim | default .Release.Name }}
{{- end }}

{{/* The home is a folder in it, since a volume's top folder cannot always be made private. */}}
{{- define "trainshed.mountPath" -}}
/var/lib/trainshed
{{- end }}

{{/* The scheme by which users reach the Ingress's hosts. */}}
{{- define "trainshed.ingressScheme" -}}
{{ if .Values.ingress.tlsSecret }}https{{ else }}http{{ end }}
{{- end }}
