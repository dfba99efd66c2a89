apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "millrace.metadata" . | nindent 2 }}
data:
  defaults.json: {{ toJson .Values.defaults | quote }}
