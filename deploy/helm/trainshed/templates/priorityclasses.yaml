{{- if .Values.priorityClasses.create }}
{{- range $priority, $value := .Values.priorityClasses.values }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "trainshed.clusterName" $ }}-{{ $priority }}
  labels: {{- include "trainshed.labels" $ | nindent 4 }}
value: {{ int $value }}
# Trainshed preempts its own jobs, with their grace period, and nobody else's.
preemptionPolicy: Never
description: Trainshed's jobs of {{ $priority }} priority
{{- end }}
{{- end }}
