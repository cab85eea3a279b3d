# One server on SQLite, behind HTTPS. Copy env.example to .env and fill it in first.
name: patrolsync

services:
  patrolsync:
    image: patrolsync
    pull_policy: build
    build:
      context: ../..
      dockerfile: server/deploy/Dockerfile
    env_file: .env
    environment:
      OSM_CLIENT_ID: ${OSM_CLIENT_ID:?set it in .env}
      OSM_CLIENT_SECRET: ${OSM_CLIENT_SECRET:?set it in .env}
      # Docker takes its networks from these, and no port of the server is published.
      TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    volumes: ["data:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 45s

  caddy:
    image: caddy:2-alpine
    command: [sh, /etc/caddy/caddy.sh]
    environment:
      PUBLIC_URL: ${PUBLIC_URL:?set it in .env}
    ports: ["80:80", "443:443", "443:443/udp"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - ./caddy.sh:/etc/caddy/caddy.sh:ro
      - certificates:/data
    restart: unless-stopped

volumes:
  data:
  certificates:
