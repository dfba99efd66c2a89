image:
  # Required. Build deploy/Dockerfile and push it to a registry of yours.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

# More than one needs etcd.urls.
replicas: 1

# The brokers of the connectors that name none.
kafka: []

etcd:
  # If empty, the one worker keeps an embedded etcd on a volume.
  urls: []
  # The cluster's name in etcd; NAMESPACE.RELEASE if empty.
  cluster: ""
  # A Secret with the keys username and password.
  loginSecret: ""
  # A Secret with the key ca.crt, to trust.
  caSecret: ""
  # A Secret with the keys tls.crt and tls.key, to log in with.
  certSecret: ""

# The volume of the embedded etcd. It outlives the release.
storage:
  size: 2Gi
  className: ""

# One of the two is required.
auth:
  # A Secret with the key logins.yaml, as `millrace new-login` prints it.
  secret: ""
  # Whoever reaches the Service then controls the cluster.
  disabled: false
  # Without logins, further names by which the API may be called, such as an Ingress's.
  allowedHosts: []

tls:
  # A Secret with the keys tls.crt and tls.key, for the API and for calls between workers.
  secret: ""
  # A Secret with the key ca.crt, if that certificate is from a private authority.
  caSecret: ""

secrets:
  # A Secret whose key NAME a config can read as ${file:/etc/millrace/secrets/NAME}. Changes need no restart.
  files: ""
  # A Secret whose key NAME a config can read as ${env:MILLRACE_SECRET_NAME}.
  env: ""

# Connector keys that apply where a connector is silent. They are stored in a ConfigMap, so write
# secrets as references.
defaults: {}

# What a worker stays under. The container's request and limit are a quarter more.
memoryMiB: 512
cpu: "1"
leaseTTL: 5s
logLevel: info

# By CPU, since loading is bound by it. Needs etcd.urls.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  cpuPercent: 70

# For the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}
  # A Secret with the key token, of a login with the read role. Required with auth.secret.
  tokenSecret: ""

extraEnv: []
serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
