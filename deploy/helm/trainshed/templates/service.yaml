apiVersion: v1
kind: Service
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "trainshed.labels" . | nindent 4 }}
  ports:
    - {name: api, port: 8470, targetPort: api}
    - {name: tensorboard, port: 8471, targetPort: tensorboard}
