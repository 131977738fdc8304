#!/usr/bin/env bash
# Writes each shell's completion script into DIR.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dir=${1:?usage: scripts/completions.sh DIR}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# With a release's flags, so that the two builds share their compiled packages.
GOOS='' GOARCH='' CGO_ENABLED=0 go -C "$root" build -modfile=go.latest.mod -trimpath -o "$scratch/" ./cmd/kube-cloud-auth

mkdir -p "$dir"
for shell in bash zsh fish powershell; do
	"$scratch/kube-cloud-auth" completion "$shell" >"$dir/kube-cloud-auth.${shell/powershell/ps1}"
done
