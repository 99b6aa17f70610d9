image:
  # Required. Build deploy/Dockerfile, and push it to a registry of yours.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullSecrets: []

# Each key of the Secret is a variable of the gateway. It needs DATABASE_URL and REDIS_URL.
secret:
  # One that exists already.
  name: ""
  # Or else the contents of one that the chart makes.
  values: {}
env: {}

# The rest of gateway.toml, with `[auth]` or `[principals]`. The chart sets `listen`, `state`, `frozen`, `drain`, and
# some keys of `admin` and `store`. Write more of those two with dots, before any table: store.lease = "30s"
# Pods speak plain HTTP over IPv4, so end TLS at an ingress or a mesh.
gateway: ""
# The text of each file, by its name without its ending. Running pods take up edits to these, and to `gateway`.
# Adding or removing a file replaces the pods one by one.
namespaces: {}
policies: {}
agents: {}
lock: ""

drainSeconds: 25
resources:
  requests: { cpu: 250m, memory: 256Mi }
  limits: { memory: 1Gi }
# Without autoscaling.
replicas: 3
autoscaling:
  enabled: true
  minReplicas: 3
  maxReplicas: 10
  cpuPercent: 70

networkPolicy:
  enabled: true
  # Who may reach MCP, and who the admin listener with its metrics. An empty list lets nobody in.
  clients: [{ podSelector: {} }]
  operators: [{ podSelector: {} }]
  # Beside DNS and the other replicas. Narrow it to your stores and upstreams.
  egress:
    - ports: [{ port: 443 }, { port: 4318 }, { port: 5432 }, { port: 6379 }]

podAnnotations: {}
# Such as for `ca_file`.
volumes: []
volumeMounts: []
