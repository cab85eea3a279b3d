#!/usr/bin/env bash
# Usage: guard.sh check | record RELEASE, with APIDIFF and OASDIFF naming those programs.
# Compares the Go API and the OpenAPI documents with those of every release, or records
# today's. The first release's are beside this script, and each later one has a folder.
set -euo pipefail
shopt -s nullglob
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
  mkdir "$here/$2" "$here/$2/go-api" # This fails rather than replace a release's baseline.
  for package in $packages; do
    # -trimpath keeps this checkout's place out of the file.
    GOFLAGS=-trimpath "$APIDIFF" -w "$tmp/api" "./$package"
    gzip -9n <"$tmp/api" >"$here/$2/go-api/${package//\//.}.gz"
  done
  cp docs/openapi{,-operator}.json "$here/$2/"
  exit
fi

status=0
for baseline in "$here"/{,v*/}go-api/*.gz; do
  package=$(basename "$baseline" .gz | tr . /)
  gzip -d <"$baseline" >"$tmp/api"
  # apidiff succeeds whatever it finds.
  breaks=$("$APIDIFF" -incompatible "$tmp/api" "./$package")
  if [[ -n $breaks ]]; then
    printf '%s breaks its released Go API (see docs/compatibility.md):\n%s\n' "$package" "$breaks" >&2
    status=1
  fi
done
for baseline in "$here"/{,v*/}openapi{,-operator}.json; do
  document=docs/$(basename "$baseline")
  if ! "$OASDIFF" breaking --fail-on WARN "$baseline" "$document"; then
    echo "The changes above to $document break $baseline (see docs/compatibility.md)." >&2
    status=1
  fi
done
exit $status
