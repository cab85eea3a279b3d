#!/usr/bin/env bash
# Regenerates the API's types and the built apps, which are committed. With the
# argument "check" it builds them aside, and fails if the committed ones differ.
set -euo pipefail
cd "$(dirname "$0")/.."

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
out=$PWD
[[ ${1:-} != check ]] || out=$tmp

"${GO:-go}" run ../cmd/patrolsync openapi >"$tmp/openapi.json"
npx openapi-typescript "$tmp/openapi.json" --output "$out/src/admin/data/openapi.d.ts"
BUILT=$out/built npm run --silent build

for path in src/admin/data/openapi.d.ts built; do
  diff -rq "$out/$path" "$path" || {
    echo "server/web/$path is stale: run make web, and commit the result." >&2
    exit 1
  }
done
