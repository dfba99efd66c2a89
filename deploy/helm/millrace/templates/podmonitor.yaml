{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "millrace.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "millrace.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: api
      scheme: {{ include "millrace.scheme" . }}
      {{- with .Values.podMonitor.tokenSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- if .Values.tls.secret }}
      tlsConfig:
        serverName: {{ include "millrace.host" . }}
        {{- with .Values.tls.caSecret }}
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
        {{- end }}
      {{- end }}
{{- end }}
