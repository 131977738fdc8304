#!/usr/bin/env bash
# Records what a release offers, for the tests in test/release/compat.
#
#   scripts/compat.sh record TAG
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
baselines=$root/test/release/compat/testdata

# list_commands [WORD...] prints a command with its flags, and then its subcommands.
list_commands() {
	local help subcommand
	help=$(bin/kube-cloud-auth "$@" --help)
	echo "command kube-cloud-auth${*:+ $*}"
	# One space after a flag's name starts the name of its value.
	sed -nE '/Flags:$/,/^$/ {
		s/^ +(-., )?(--[^ ]+) [^ ].*/  \1\2=/p
		s/^ +(-., )?(--[^ =]+)  .*/  \1\2/p
	}' <<<"$help" | sed -E '/--help$/d; s/(-.), (--[^=]+)(=?)/\2\3 \1\3/'
	for subcommand in $(sed -nE '/Commands:$/,/^$/ s/^  ([^ ]+).*/\1/p' <<<"$help"); do
		list_commands "$@" "$subcommand"
	done
}

record() {
	checkout=$(mktemp -d)
	trap 'rm -rf "$checkout"' EXIT
	git archive "$1" | tar -x -C "$checkout"
	cd "$checkout"
	# The release's own tests have checked that this file holds every snippet of its docs.
	mkdir -p "$baselines/snippets"
	cp test/library/snippets_test.go "$baselines/snippets/"
	CGO_ENABLED=0 go build -o bin/ ./cmd/kube-cloud-auth
	list_commands >"$baselines/$1.cli"
}

if [[ $#:${1:-} != 2:record ]]; then
	echo "usage: scripts/compat.sh record TAG" >&2
	exit 2
fi
cd "$root"
record "$2"
