#!/usr/bin/env bash
# Tidies every module, and carries each version that go.mod raises on to the
# module files that releases are built from.
set -euo pipefail
shopt -s nullglob

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# raise FROM TO makes the module file TO require at least the versions in FROM.
# With two requirements of one module, `go mod tidy` keeps the higher.
raise() {
	local requirements
	requirements=$(sed -n '/^require (/,/^)/p' "$1")
	printf '\n%s\n' "$requirements" >>"$2"
}

go mod tidy
raise go.mod go.latest.mod
go mod tidy -modfile=go.latest.mod

# The provider is a release too. The others then share its compiled packages.
for file in */go.mod examples/*/go.mod; do
	raise go.latest.mod "$file"
done
for file in */go.mod examples/*/go.mod e2e/*/testdata/*/go.mod; do
	go -C "${file%/*}" mod tidy
done
