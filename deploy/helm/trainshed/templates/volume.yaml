{{- if not .Values.volume.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
  annotations:
    # It holds every job's output, the hub's models and the key to the stored secrets.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.volume.size }}}
{{- end }}
