#!/usr/bin/env bash
# Runs the end-to-end tests, each package under scripts/isolate.sh.
#
#   scripts/e2e.sh                              everything
#   scripts/e2e.sh ./signin -run WhoAmI -v      arguments of `go test`, from e2e/
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# The tests mostly wait, so run more of them at once than there are cores.
(($#)) || set -- -p 3 -parallel 4 ./...

"$root/scripts/isolate.sh" true

# A short path, since tests make Unix sockets beneath it.
scratch=$(mktemp -d /tmp/e2e.XXXX)
trap 'rm -rf "$scratch"' EXIT

export CGO_ENABLED=0

# Tests build these modules, and have no network to fetch dependencies over.
shopt -s nullglob
for module in "$root"/{.,terraform-provider}/go.mod "$root"/examples/*/go.mod "$root"/e2e/*/testdata/*/go.mod; do
	go -C "${module%/*}" mod download
done
go -C "$root" mod download -modfile=go.latest.mod
go -C "$root" build -modfile=go.latest.mod -ldflags '-s -w' -o "$scratch/bin/" ./cmd/kube-cloud-auth

E2E_ROOT=$root E2E_BINARY=$scratch/bin/kube-cloud-auth TMPDIR=$scratch \
	go -C "$root/e2e" test -exec "'$root/scripts/isolate.sh'" -count=1 -timeout 30m "$@"
