#!/usr/bin/env bash
# Builds the archives, packages, manifests and checksums into dist/, and those of
# the Terraform provider into dist/terraform-provider/. It publishes nothing. A
# commit that has no tag gives a snapshot. Arguments go to GoReleaser.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/tools.sh dist

# In a repository with no remote, GoReleaser ignores the commit and stamps the
# files with the current time. It only reads the URL.
if ! git ls-remote --get-url >/dev/null 2>&1; then
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.url GIT_CONFIG_VALUE_0=$PWD
fi

mode=--snapshot
if git describe --tags --exact-match >/dev/null 2>&1; then
	mode=--skip=publish,announce
fi
for config in .goreleaser.yaml terraform-provider/.goreleaser.yaml; do
	.tools/dist/bin/goreleaser release --config "$config" --clean "$mode" "$@"
done

# GoReleaser lists the manifest in the checksums, but does not copy it.
checksums=(dist/terraform-provider/*_SHA256SUMS)
cp terraform-provider/terraform-registry-manifest.json "${checksums[0]%_SHA256SUMS}_manifest.json"
