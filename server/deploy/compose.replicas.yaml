# Two replicas on Postgres and Redis, behind HTTPS. Use it in place of compose.yaml.
name: patrolsync-replicas

services:
  patrolsync:
    extends: {file: compose.yaml, service: patrolsync}
    environment:
      DATABASE_URL: postgres://patrolsync:${POSTGRES_PASSWORD:?set it in .env}@postgres/patrolsync?sslmode=disable
      REDIS_URL: redis://redis:6379
      ENCRYPTION_KEY: ${ENCRYPTION_KEY:?set it in .env}
    deploy:
      replicas: 2
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  caddy:
    extends: {file: compose.yaml, service: caddy}

  postgres:
    image: postgres:15-alpine
    environment:
      POSTGRES_USER: patrolsync
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the first start opens only once the database exists.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, patrolsync]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    # It never holds the only copy of anything, so it saves nothing.
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  data:
  certificates:
  postgres:
