#!/usr/bin/env bash
# Usage: check.sh test [PYTEST-ARGUMENT...] | check.sh lint
# Installs what is missing, and says so first.
set -euo pipefail
cd "$(dirname "$0")"

# Debian's Python and packages are those of Raspberry Pi OS, so the tests prefer them.
debian=(python3-aiohttp python3-pil python3-segno python3-pytest python3-build python3-pip python3-wheel python3-venv zbar-tools)
# Debian has no ruff, and its Pillow has no types.
conda=(python=3.11 ruff=0.16 mypy=2.3 aiohttp pillow segno)
conda_tests=(python=3.11 aiohttp pillow segno pytest python-build pip wheel setuptools zbar)
tools=$PWD/../.tools

announce() {
  echo "Installing what the Python client's checks need: $*"
  "$@"
}

# use_conda NAME PACKAGE... puts an environment with those packages first on PATH.
use_conda() {
  local prefix=$tools/$1
  shift
  if [[ $(cat "$prefix/packages" 2>/dev/null) != "$*" ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "This needs $*. Install micromamba, or set PYTHON to a Python that has them." >&2
      exit 1
    fi
    rm -rf "$prefix"
    announce micromamba create -qy -p "$prefix" -c conda-forge "$@"
    echo "$*" >"$prefix/packages"
  fi
  PATH=$prefix/bin:$PATH
  PYTHON=$prefix/bin/python
}

has_debian_packages() {
  [[ $(dpkg-query -Wf '${db:Status-Status}\n' "${debian[@]}" 2>/dev/null | grep -cx installed) == "${#debian[@]}" ]]
}

use_debian() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  if ! has_debian_packages; then
    announce "${sudo[@]}" apt-get update -q
    announce "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${debian[@]}"
  fi
  PYTHON=/usr/bin/python3
}

case ${1:-} in
test)
  if [[ -z ${PYTHON:-} ]]; then
    if command -v apt-get >/dev/null; then use_debian; else use_conda python-test "${conda_tests[@]}"; fi
  fi
  "$PYTHON" -m pytest "${@:2}"
  ;;
lint)
  [[ -n ${PYTHON:-} ]] || use_conda python-lint "${conda[@]}"
  "$PYTHON" -m ruff check .
  "$PYTHON" -m ruff format --check .
  "$PYTHON" -m mypy
  ;;
*)
  echo "Usage: $0 test [PYTEST-ARGUMENT...] | lint" >&2
  exit 2
  ;;
esac
