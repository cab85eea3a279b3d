#!/usr/bin/env bash
# Usage: generate.sh OAPI_CODEGEN [check]
# Regenerates the OpenAPI documents and the Go client, which are committed. With
# "check" it changes nothing, and fails if any is stale.
set -euo pipefail
generator=$(realpath "$1")
cd "$(dirname "$0")/../.."

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
"${GO:-go}" run ./server/cmd/patrolsync openapi >"$tmp/openapi.json"
"${GO:-go}" run ./server/cmd/patrolsync openapi --operator >"$tmp/openapi-operator.json"
"$generator" -config server/apiclient/oapi-codegen.yaml "$tmp/openapi.json" >"$tmp/client.gen.go"

for path in docs/openapi{,-operator}.json server/apiclient/client.gen.go; do
  if [[ ${2:-} != check ]]; then
    cp "$tmp/${path##*/}" "$path"
  elif ! cmp -s "$tmp/${path##*/}" "$path"; then
    echo "$path is stale: run make generate, and commit the result." >&2
    exit 1
  fi
done
