name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      # Fixtures are compared byte for byte, so Windows must not convert them.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: .go-version
      - run: go vet ./...
      - run: go -C terraform-provider vet ./...
      - if: runner.os != 'Windows'
        run: go test ./... && make versions
      # The same packages as in scripts/wine.sh, with the versions of a release.
      - if: runner.os == 'Windows'
        shell: bash
        run: GOFLAGS="-modfile=$(pwd -W)/go.latest.mod" go test ./pkg/... ./internal/... ./test/windows
