# Three replicas behind nginx, with their stores and their monitoring. docs/operations.md says how to start it.
name: toolgate

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

services:
  toolgate:
    <<: *service
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    deploy: { replicas: 3 }
    read_only: true
    cap_drop: [ALL]
    # Longer than `drain`.
    stop_grace_period: 40s
    tmpfs: ["/var/lib/toolgate:uid=65532,gid=65532,mode=0700"]
    volumes: ["./config:/etc/toolgate:ro"]
    environment:
      DATABASE_URL: postgres://toolgate:${POSTGRES_PASSWORD:?}@postgres/toolgate?sslmode=disable
      REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
      TOOLGATE_KEY: ${TOOLGATE_KEY:?}
      METRICS_KEY_SHA256: ${METRICS_KEY_SHA256:?}
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }

  nginx:
    <<: *service
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:8700:8700", "127.0.0.1:8701:8701"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on: [toolgate]

  postgres:
    <<: *service
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolgate]
      interval: 2s
      retries: 30

  redis:
    <<: *service
    image: valkey/valkey:8-alpine
    command: [valkey-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?}"]
    volumes: ["redis:/data"]

  collector:
    <<: *service
    image: otel/opentelemetry-collector:0.130.0
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics_key]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/toolgate.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/toolgate.yaml:ro
      - ../dashboard.json:/etc/grafana/dashboards/toolgate.json:ro

secrets:
  metrics_key: { environment: METRICS_KEY }

volumes:
  postgres:
  redis:
  prometheus:
