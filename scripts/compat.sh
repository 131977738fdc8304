#!/usr/bin/env bash
# Compares the exported Go API with that of every recorded release.
#
#   scripts/compat.sh               fail on an incompatible change
#   scripts/compat.sh record TAG    store a release's API, commands and flags
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
baselines=$root/test/release/compat/testdata
apidiff=$root/.tools/apidiff/bin/apidiff
packages=github.com/kube-cloud-auth/kube-cloud-auth/pkg

check() {
	local baseline changes status=0
	for baseline in "$baselines"/*.api; do
		# apidiff exits with 0 whatever it finds.
		changes=$("$apidiff" -m -incompatible "$baseline" "$packages")
		if [[ -n $changes ]]; then
			printf 'The Go API is incompatible with release %s:\n%s\n' "$(basename "$baseline" .api)" "$changes" >&2
			status=1
		fi
	done
	return $status
}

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
	# Without -trimpath, the baseline would contain this machine's paths.
	export CGO_ENABLED=0 GOFLAGS=-trimpath
	"$apidiff" -m -w "$baselines/$1.api" "$packages"
	go build -o bin/ ./cmd/kube-cloud-auth
	list_commands >"$baselines/$1.cli"
}

cd "$root"
scripts/tools.sh apidiff
case $#:${1:-} in
0:) check ;;
2:record) record "$2" ;;
*)
	echo "usage: scripts/compat.sh [record TAG]" >&2
	exit 2
	;;
esac
