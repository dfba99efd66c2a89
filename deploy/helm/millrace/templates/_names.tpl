{{- define "millrace.name" -}}
{{ ternary .Release.Name (printf "%s-millrace" .Release.Name) (contains "millrace" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "millrace.selector" -}}
app.kubernetes.io/name: millrace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "millrace.metadata" -}}
name: {{ include "millrace.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "millrace.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "millrace.host" -}}
{{ include "millrace.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "millrace.scheme" -}}
{{ if .Values.tls.secret }}https{{ else }}http{{ end }}
{{- end }}
