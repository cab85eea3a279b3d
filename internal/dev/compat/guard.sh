#!/usr/bin/env bash
# Usage: guard.sh check|record, with APIDIFF and OASDIFF naming those programs.
# Compares the Go API and the OpenAPI documents with the last release's, which
# are kept beside this script, or records today's in their place.
set -euo pipefail
cd "$(dirname "$0")/../../.."
here=internal/dev/compat
module=github.com/patrolsync/patrolsync

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# The generated client is left out, since it follows the document.
public_packages() {
  go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | sed "s|^$module/||" |
    grep -vE '(^|/)internal(/|$)|^server$|^server/apiclient$'
}

if [[ $1 == record ]]; then
  packages=$(public_packages)
  rm -rf $here/go-api
  mkdir $here/go-api
  for package in $packages; do
    # -trimpath keeps this checkout's place out of the file.
    GOFLAGS=-trimpath "$APIDIFF" -w "$tmp/api" "./$package"
    gzip -9n <"$tmp/api" >"$here/go-api/${package//\//.}.gz"
  done
  cp docs/openapi{,-operator}.json $here/
  exit
fi

status=0
for baseline in "$here"/go-api/*.gz; do
  package=$(basename "$baseline" .gz | tr . /)
  gzip -d <"$baseline" >"$tmp/api"
  # apidiff succeeds whatever it finds.
  breaks=$("$APIDIFF" -incompatible "$tmp/api" "./$package")
  if [[ -n $breaks ]]; then
    printf '%s breaks its released Go API (see docs/compatibility.md):\n%s\n' "$package" "$breaks" >&2
    status=1
  fi
done
for document in openapi{,-operator}.json; do
  if ! "$OASDIFF" breaking --fail-on WARN "$here/$document" "docs/$document"; then
    echo "The changes above break the released docs/$document (see docs/compatibility.md)." >&2
    status=1
  fi
done
exit $status
