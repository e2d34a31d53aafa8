{{- $volcano := ne .Values.kubernetes.scheduler "default" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [create, delete, get, list, watch]
  # An attempt's Service owns its Secrets, and takes them with it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # For `trainshed doctor`.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    resourceNames: [{{ include "trainshed.claim" . | quote }}]
    verbs: [get]
  {{- if $volcano }}
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [create, delete, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "trainshed.clusterName" . }}
  labels: {{- include "trainshed.labels" . | nindent 4 }}
rules:
  # Only the pods of all namespaces tell how much of a node is free.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  {{- if $volcano }}
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [create, delete, list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "trainshed.clusterName" . }}
  labels: {{- include "trainshed.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "trainshed.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
