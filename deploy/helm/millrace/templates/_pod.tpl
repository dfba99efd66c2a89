{{- define "millrace.pod" -}}
{{- $secrets := include "millrace.secrets" . | fromYaml }}
{{- $scheme := include "millrace.scheme" . | upper }}
{{- $memory := printf "%dMi" (div (mul .Values.memoryMiB 5) 4) -}}
metadata:
  labels:
    {{- include "millrace.selector" . | nindent 4 }}
  annotations:
    # A worker reads its defaults once, so a change must replace it.
    checksum/defaults: {{ toJson .Values.defaults | sha256sum | quote }}
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # On SIGTERM a worker hands its partitions over, within about ten seconds.
  terminationGracePeriodSeconds: 30
  # The variables of a Service named millrace-etcd or millrace-secret would read as the worker's own.
  enableServiceLinks: false
  automountServiceAccountToken: false
  {{- with .Values.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "millrace.selector" . | nindent 10 }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    # Otherwise each mount would open the embedded etcd's files to the group.
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: worker
      image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      args: [worker]
      env:
        {{- include "millrace.env" . | nindent 8 }}
      {{- with .Values.secrets.env }}
      envFrom:
        - {prefix: MILLRACE_SECRET_, secretRef: {name: {{ quote . }}}}
      {{- end }}
      ports:
        - {name: api, containerPort: 8083}
      # No outage of etcd, Kafka or ClickHouse fails /livez, so none restarts the workers.
      livenessProbe:
        httpGet: {path: /livez, port: api, scheme: {{ $scheme }}}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 3
      resources:
        requests: {cpu: {{ quote .Values.cpu }}, memory: {{ $memory }}}
        limits: {memory: {{ $memory }}}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: defaults, mountPath: /etc/millrace/defaults, readOnly: true}
        {{- range $folder, $_ := $secrets }}
        - {name: {{ $folder }}, mountPath: /etc/millrace/{{ $folder }}, readOnly: true}
        {{- end }}
        {{- if not .Values.etcd.urls }}
        - {name: data, mountPath: /var/lib/millrace}
        {{- end }}
  volumes:
    - {name: defaults, configMap: {name: {{ include "millrace.name" . }}}}
    {{- range $folder, $secret := $secrets }}
    - {name: {{ $folder }}, secret: {secretName: {{ quote $secret }}}}
    {{- end }}
{{- end }}
