apiVersion: apps/v1
kind: {{ if .Values.etcd.urls }}Deployment{{ else }}StatefulSet{{ end }}
metadata:
  {{- include "millrace.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "millrace.selector" . | nindent 6 }}
  {{- if .Values.etcd.urls }}
  # A new worker has joined before an old one leaves.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  serviceName: {{ include "millrace.name" . }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .Values.storage.size }}}}
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
  template:
    {{- include "millrace.pod" . | nindent 4 }}
