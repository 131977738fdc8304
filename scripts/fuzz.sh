#!/usr/bin/env bash
# Runs every fuzz target for the given time, such as 30s. `go test` runs only their seeds.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

git grep -Eo '^func Fuzz\w+' -- 'pkg/*_test.go' 'internal/*_test.go' | while IFS=: read -r file declaration; do
	echo "== ${declaration#func } in ${file%/*}"
	go test "./${file%/*}" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "${1:?usage: fuzz.sh TIME}"
done
