#!/usr/bin/env bash
# Checks and tests the alert rules. Gets promtool if it is missing, and says so first.
set -euo pipefail
cd "$(dirname "$0")"
prefix=$(cd ../../.. && pwd)/.tools/promtool
PATH=$PATH:$prefix/usr/bin:$prefix/bin

# The package is unpacked and not installed, which would start a Prometheus.
unpack_debian() (
  mkdir -p "$prefix" && cd "$prefix"
  ((EUID != 0)) || apt-get update -qq
  package=prometheus
  # Debian 13 moved it to a package of its own.
  if apt-cache show promtool 2>/dev/null | grep -q '^Package:'; then package=promtool; fi
  echo "promtool is missing. Unpacking Debian's $package into $prefix."
  apt-get download -qq "$package"
  dpkg --extract "$package"_*.deb .
  rm "$package"_*.deb
)

if ! command -v promtool >/dev/null; then
  if command -v apt-get >/dev/null; then
    unpack_debian
  elif command -v micromamba >/dev/null; then
    echo "promtool is missing. Installing conda-forge's prometheus into $prefix."
    micromamba create -qy -p "$prefix" -c conda-forge prometheus
  else
    echo "promtool is missing, and there is no apt-get or micromamba to get it with. It comes with Prometheus." >&2
    exit 1
  fi
fi

promtool check config prometheus.yml
promtool check rules --lint-fatal alerts.yml
promtool test rules alerts_test.yml
