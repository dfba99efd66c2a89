{{/* The Secrets that are mounted, by their folder under /etc/millrace. */}}
{{- define "millrace.secrets" -}}
{{- with .Values }}
{{- range $folder, $secret := dict "auth" .auth.secret "tls" .tls.secret "tls-ca" .tls.caSecret "etcd-ca" .etcd.caSecret "etcd-cert" .etcd.certSecret "secrets" .secrets.files }}
{{- if $secret }}
{{ $folder }}: {{ $secret | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The worker's flags, by the end of their variables' names. */}}
{{- define "millrace.flags" -}}
{{- $name := include "millrace.name" . }}
{{- $host := include "millrace.host" . }}
{{- with .Values }}
LISTEN: ":8083"
MEMORY: {{ int .memoryMiB }}MiB
LEASE_TTL: {{ .leaseTTL | quote }}
LOG_LEVEL: {{ .logLevel }}
LOG_JSON: "true"
{{- with .kafka }}
KAFKA: {{ join "," . | quote }}
{{- end }}
{{- if .etcd.urls }}
ETCD: {{ join "," .etcd.urls | quote }}
CLUSTER: {{ .etcd.cluster | default (printf "%s.%s" $.Release.Namespace $.Release.Name) | quote }}
{{- else }}
DATA_DIR: /var/lib/millrace/data
{{- end }}
{{- if .etcd.caSecret }}
ETCD_CA: /etc/millrace/etcd-ca/ca.crt
{{- end }}
{{- if .etcd.certSecret }}
ETCD_CERT: /etc/millrace/etcd-cert/tls.crt
ETCD_KEY: /etc/millrace/etcd-cert/tls.key
{{- end }}
{{- if .auth.secret }}
AUTH_FILE: /etc/millrace/auth/logins.yaml
{{- else }}
NO_AUTH: "true"
ALLOWED_HOSTS: {{ concat (list $name (trimSuffix ".svc" $host) $host (printf "%s.cluster.local" $host)) .auth.allowedHosts | join "," | quote }}
{{- end }}
{{- if .tls.secret }}
TLS_CERT: /etc/millrace/tls/tls.crt
TLS_KEY: /etc/millrace/tls/tls.key
{{- end }}
{{- if .tls.caSecret }}
TLS_CA: /etc/millrace/tls-ca/ca.crt
{{- end }}
{{- if .secrets.files }}
SECRETS_DIR: /etc/millrace/secrets
{{- end }}
{{- if .defaults }}
DEFAULTS: /etc/millrace/defaults/defaults.json
{{- end }}
{{- end }}
{{- end }}

{{- define "millrace.env" -}}
- name: MILLRACE_ID
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- /* The brackets suit IPv4 and IPv6 alike. */}}
- name: MILLRACE_ADVERTISE
  value: "[$(POD_IP)]:8083"
{{- range $flag, $value := include "millrace.flags" . | fromYaml }}
- name: MILLRACE_{{ $flag }}
  value: {{ $value | quote }}
{{- end }}
{{- with .Values.etcd.loginSecret }}
- name: MILLRACE_ETCD_USER
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
- name: MILLRACE_ETCD_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
