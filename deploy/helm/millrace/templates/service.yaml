apiVersion: v1
kind: Service
metadata:
  {{- include "millrace.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "millrace.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8083, targetPort: api}
