{{- with .Values }}
{{- if not .image.repository }}
{{- fail "set image.repository to where you pushed the image of deploy/Dockerfile" }}
{{- end }}
{{- if and (not .etcd.urls) (or (gt (int .replicas) 1) .autoscaling.enabled) }}
{{- fail "several replicas need etcd.urls: each would otherwise be a cluster of its own, and load the same records" }}
{{- end }}
{{- if eq (empty .auth.secret) (not .auth.disabled) }}
{{- fail "set either auth.secret, to a Secret with the key logins.yaml, or auth.disabled=true" }}
{{- end }}
{{- if and .podMonitor.enabled .auth.secret (not .podMonitor.tokenSecret) }}
{{- fail "set podMonitor.tokenSecret: with logins, /metrics needs the read role" }}
{{- end }}
{{- end }}
