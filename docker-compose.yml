# Tenure's production roles on one machine: two frontends behind a round-robin proxy, and a worker.
#
#   docker compose up --detach
#   docker compose run --rm migrate keys create --tenant acme --subject me --grant '*'
#
# The API is then at http://127.0.0.1:7400 and the Temporal UI at http://127.0.0.1:8233.
name: tenure

x-tenure: &tenure
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  volumes: ["objects:/objects"]
  environment:
    TENURE_DATABASE_URL: postgres://tenure:${POSTGRES_PASSWORD:-tenure}@postgres/tenure?sslmode=disable
    TENURE_TEMPORAL_ADDRESS: temporal:7233
    TENURE_TEMPORAL_UI_URL: http://127.0.0.1:8233
    TENURE_OBJECTS_URL: file:///objects
    TENURE_EXAMPLES: "true"
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: tenure
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-tenure}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tenure]
      interval: 2s
      retries: 30

  temporal:
    image: temporalio/auto-setup:1.29.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: tenure
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-tenure}
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/tenure.yaml
    configs: [{source: temporal, target: /etc/temporal/tenure.yaml}]
    depends_on:
      postgres: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

  migrate:
    <<: *tenure
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  frontend-a: &frontend
    <<: *tenure
    command: [serve, --mcp-tools, --mcp, --mcp-legacy]

  frontend-b: *frontend

  worker:
    <<: *tenure
    command: [worker]

  proxy:
    image: caddy:2
    restart: unless-stopped
    configs: [{source: proxy, target: /etc/caddy/Caddyfile}]
    ports: ["127.0.0.1:7400:7400"]
    depends_on: [frontend-a, frontend-b]

configs:
  temporal:
    content: |
      matching.enableFairness: [{value: true}]
  proxy:
    content: |
      :7400 {
        reverse_proxy frontend-a:7400 frontend-b:7400 {
          lb_policy round_robin
          lb_try_duration 5s
        }
      }

volumes:
  postgres:
  objects:
