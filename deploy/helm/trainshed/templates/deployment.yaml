{{- $image := required "image: name the server's image. deploy/containers/server.Containerfile builds one." .Values.image }}
{{- $volume := include "trainshed.mountPath" . }}
{{- $uid := int .Values.user.uid }}
{{- $gid := int .Values.user.gid }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trainshed.metadata" . | nindent 2 }}
spec:
  # A home has one server at a time. Jobs carry on between two.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "trainshed.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "trainshed.labels" . | nindent 8 }}
      annotations:
        # Settings are read at the start, so a change must replace the pod.
        trainshed/settings-sha256: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        kubectl.kubernetes.io/default-container: server
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # A Service called trainshed would set TRAINSHED_PORT, which is a setting.
      enableServiceLinks: false
      # So that the pod's own process 1 reaps orphans, and the server is not spared signals.
      shareProcessNamespace: true
      {{- if .Values.priorityClasses.create }}
      # Or a node that runs short would evict the server before its jobs.
      priorityClassName: {{ include "trainshed.clusterName" . }}-high
      {{- end }}
      # With no fsGroup, for which the kubelet would change every file of every volume.
      securityContext:
        runAsUser: {{ $uid }}
        runAsGroup: {{ $gid }}
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      {{- if .Values.volume.chown }}
      initContainers:
        - name: chown
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [chown, "{{ $uid }}:{{ $gid }}", {{ $volume }}]
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: shared, mountPath: {{ $volume }}}
      {{- end }}
      containers:
        - name: server
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          {{- if .Values.maintenance }}
          command: [sleep, infinity]
          {{- else }}
          command: [trainshed, server, run, --config=/etc/trainshed/config.yaml]
          # Not /healthz: on a full disk, or without its database, the server must stay in reach to say so.
          {{- $check := dict "path" "/livez" "port" "api" "scheme" (ternary "HTTPS" "HTTP" (hasKey .Values.settings "tls_cert")) }}
          # An upgrade first saves the database, and then migrates it.
          startupProbe: {httpGet: {{ toJson $check }}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 900}
          livenessProbe: {httpGet: {{ toJson $check }}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
          {{- end }}
          ports:
            - {name: api, containerPort: 8470}
            - {name: tensorboard, containerPort: 8471}
          env:
            - {name: TRAINSHED_HOME, value: {{ $volume }}/home}
            - {name: HOME, value: /tmp}
            {{- with .Values.postgresql.existingSecret }}
            - name: TRAINSHED_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: {{ $.Values.postgresql.key | quote }}}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: {{ $volume }}}
            - {name: settings, mountPath: /etc/trainshed, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: shared, persistentVolumeClaim: {claimName: {{ include "trainshed.claim" . | quote }}}}
        - {name: settings, configMap: {name: {{ .Release.Name }}}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
