#!/usr/bin/env bash
# Runs the windows/amd64 tests under Wine, inside scripts/isolate.sh.
#
#   scripts/wine.sh                               the packages' tests and test/windows
#   scripts/wine.sh ./test/windows -run Tunnel    arguments of `go test`
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The versions that releases are built with.
GOFLAGS="$(go env GOFLAGS) -modfile=go.latest.mod"
export GOFLAGS GOOS=windows GOARCH=amd64 CGO_ENABLED=0

if [[ ${1:-} != --isolated ]]; then
	(($#)) || set -- -p 3 -parallel 4 ./pkg/... ./internal/... ./test/windows
	go list -deps -test ./... >/dev/null # downloads the modules that only Windows needs
	exec scripts/isolate.sh scripts/wine.sh --isolated "$@"
fi
shift

scratch=$(mktemp -d)
trap 'wineserver --kill || true; wineserver --wait; rm -rf "$scratch"' EXIT

# Wine has no Go toolchain, so the tests cannot build the binary themselves.
go build -ldflags '-s -w' -o "$scratch/" ./cmd/kube-cloud-auth
export CLITEST_BINARY=Z:$scratch/kube-cloud-auth.exe

# Wine gets a scratch home, and Go keeps its caches and settings.
eval "$(go env | grep -E '^GO(CACHE|MODCACHE|ENV|ROOT)=' | sed 's/^/export /')"
export HOME=$scratch WINEPREFIX=$scratch/prefix WINEDEBUG=-all LANG=C.UTF-8
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' # no .NET, browser or menu entries

# Start Wine's services now. If a test started them, they would hold its output
# open, and `go test` would wait for them.
mkdir "$WINEPREFIX"
wineserver --persistent
wine wineboot --init </dev/null &>/dev/null
wine winecfg -v win10 </dev/null &>/dev/null

# Wine 8 lacks the function from which the Go runtime gets random bytes.
x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" scripts/wine/prng.c -lbcrypt

# It also lacks the way in which os.RemoveAll deletes files, so t.TempDir could
# not clean up. This adds a file to package testing that selects the older way.
printf '{"Replace": {"%s": "%s"}}' "$GOROOT/src/testing/wine_windows.go" "$PWD/scripts/wine/testing.go.txt" >"$scratch/overlay.json"

skipped=$(sed -E '/^(#|$)/d' scripts/wine/skip.txt | paste -sd '|')
go test -exec wine -overlay "$scratch/overlay.json" -vet=off -count=1 -timeout 10m -skip "^($skipped)\$" "$@"
