#!/usr/bin/env bash
# Installs what the web targets need and is missing: the npm packages and,
# with the argument "browsers", Chromium and WebKit's driver.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v npm >/dev/null; then
  echo "The web apps' checks need Node.js 20.19 or later, with npm. Install it, or name other parts: make test TESTS=test-go" >&2
  exit 1
fi

if ! cmp -s package-lock.json node_modules/.installed; then
  echo "Installing the npm packages into server/web/node_modules with npm ci."
  npm ci --ignore-scripts --no-audit --no-fund
  cp package-lock.json node_modules/.installed
fi

[[ -n ${1:-} ]] || exit 0

missing=()
[[ -n ${CHROMIUM:-} ]] || command -v chromium chromium-browser google-chrome >/dev/null || missing+=(chromium)
# The tests can do without the headless shell, which Ubuntu lacks, but take twice as long.
if [[ -z ${CHROMIUM:-} ]] && grep -qsx ID=debian /etc/os-release; then
  command -v chromium-headless-shell >/dev/null || missing+=(chromium-headless-shell)
fi
command -v WebKitWebDriver >/dev/null || missing+=(webkit2gtk-driver)
command -v xvfb-run >/dev/null || missing+=(xvfb)
command -v xauth >/dev/null || missing+=(xauth)
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "The browser tests need what Debian calls ${missing[*]}. Install that. CHROMIUM can give the path of Chromium or Chrome." >&2
  exit 1
fi
root=(env)
((EUID == 0)) || root=(sudo env)
echo "Installing the browsers with: ${root[*]} apt-get install ${missing[*]} fonts-dejavu-core"
"${root[@]}" apt-get update -q
"${root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}" fonts-dejavu-core
