#!/bin/sh
# Starts Caddy for Compose. The server ignores slashes at the end of PUBLIC_URL, but Caddy
# would take one for a path, serve that path alone, and answer every other with an empty 200.
PUBLIC_URL=$(printf %s "$PUBLIC_URL" | sed 's|[/[:space:]]*$||')
export PUBLIC_URL
exec caddy run --config /etc/caddy/Caddyfile --adapter caddyfile
