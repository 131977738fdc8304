name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: .go-version # the one that was tested
          cache: false # a release is built from source alone
      - uses: mamba-org/setup-micromamba@v2
      - run: make compat dist
        env:
          GORELEASER_CURRENT_TAG: ${{ github.ref_name }} # the commit may also have a release candidate's tag

      # The registries accept a provider only with this signature, and Terraform's refuses an ECC key.
      - name: Sign the provider's checksums
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
        run: |
          if [[ -n $GPG_PRIVATE_KEY ]]; then
            gpg --batch --import <<<"$GPG_PRIVATE_KEY"
            gpg --batch --detach-sign dist/terraform-provider/*_SHA256SUMS
          else
            echo "::warning::The secret GPG_PRIVATE_KEY is not set, so the provider is not signed."
          fi

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" \
            dist/*.{tar.gz,zip,deb,rpm,apk} dist/checksums.txt dist/homebrew/*.rb dist/scoop/*.json \
            dist/terraform-provider/*{.zip,_manifest.json,_SHA256SUMS*}
