#!/usr/bin/env bash
# Usage: guard.sh check | record, with APIDIFF and OASDIFF naming those programs.
# Compares the Go API and the OpenAPI documents with those of the latest release, or records today's in their place.
set -euo pipefail
cd "$(dirname "$0")/../../.."
here=internal/dev/compat/released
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
  rm "$here"/go-api/*.gz
  for package in $packages; do
    # -trimpath keeps this checkout's place out of the file.
    GOFLAGS=-trimpath "$APIDIFF" -w "$tmp/api" "./$package"
    gzip -9n <"$tmp/api" >"$here/go-api/${package//\//.}.gz"
  done
  cp docs/openapi{,-operator}.json "$here/"
  exit
fi

unreleased=$(awk '/^## / { inside = $0 == "## Unreleased" } inside' docs/changelog.md)
status=0

# excuse fails the check for a break, unless the changelog has its name in backticks.
excuse() {
  [[ $unreleased != *"\`$1\`"* ]] || return 0
  echo "docs/changelog.md does not name \`$1\`, which breaks the latest release (see docs/compatibility.md): $2" >&2
  status=1
}

for baseline in "$here"/go-api/*.gz; do
  package=$(basename "$baseline" .gz | tr . /)
  if [[ ! -d $package ]]; then
    excuse "$package" "the package is gone"
    continue
  fi
  gzip -d <"$baseline" >"$tmp/api"
  # apidiff succeeds whatever it finds. Its lines are like "- (*Store).Claim: removed".
  "$APIDIFF" -incompatible "$tmp/api" "./$package" >"$tmp/breaks"
  while read -r _ name change; do
    name=${name//[(*):,]/}
    [[ $name == */* ]] || name=$package.$name # An embedded method comes with its own package's path.
    excuse "${name##*/}" "$change"
  done <"$tmp/breaks"
done
for baseline in "$here"/openapi*.json; do
  "$OASDIFF" breaking --format singleline --color never "$baseline" "docs/${baseline##*/}" >"$tmp/breaks"
  while read -r change; do
    route=$(grep -oE '[A-Z]+ /[^ ]*' <<<"$change" | head -1) || route="docs/${baseline##*/}"
    excuse "$route" "$change"
  done < <(grep -E '^(error|warning)' "$tmp/breaks")
done
exit $status
