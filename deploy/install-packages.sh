#!/usr/bin/env bash
# Installs those packages of the named groups in packages.txt that are missing.
set -euo pipefail

missing=()
for group in "$@"; do
  packages=$(grep "^$group " "$(dirname "$0")/packages.txt" | cut -d ' ' -f 2) ||
    { echo "packages.txt has no group '$group'" >&2; exit 2; }
  for package in $packages; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || true
    [[ $status == installed* ]] || missing+=("$package")
  done
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update --quiet
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
