{{- if .Values.ingress.host }}
{{- $hosts := compact (list .Values.ingress.host .Values.ingress.tensorboardHost) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - secretName: {{ . | quote }}
      hosts: {{ toJson $hosts }}
  {{- end }}
  # The server tells TensorBoard's pages from the console's by the name that was asked for.
  rules:
    {{- range $hosts }}
    - host: {{ . | quote }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}, port: {name: api}}}}
    {{- end }}
{{- end }}
