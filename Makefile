BINARY  := bin/kube-cloud-auth$(shell go env GOEXE)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/kube-cloud-auth/kube-cloud-auth/internal/cli.version=$(VERSION)
MODULES := . e2e terraform-provider $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod))

# go.mod has the oldest versions that importers may use. Releases use these.
LATEST := -modfile=$(CURDIR)/go.latest.mod

FUZZTIME ?= 30s

export CGO_ENABLED := 0

.PHONY: tools build demo test versions tidy race cross lint compat wine e2e bench fuzz dist

# These need only Go.

build:
	go build '$(LATEST)' -trimpath -ldflags '$(LDFLAGS)' -o $(BINARY) ./cmd/kube-cloud-auth

demo: build
	go run ./internal/testing/demo $(BINARY)

test:
	go test -count=1 ./...

# The library's tests with the latest dependencies; `make test` uses the oldest.
# GOFLAGS also reaches the go commands that those tests run.
versions:
	GOFLAGS="$$(go env GOFLAGS) '$(LATEST)'" go test -count=1 ./pkg/... ./test/library

tidy:
	scripts/tidy.sh

cross:
	for os in $(filter-out $(shell go env GOOS),linux darwin windows); do GOOS=$$os go build '$(LATEST)' ./... && GOOS=$$os go vet '$(LATEST)' ./... || exit 1; done

fuzz:
	scripts/fuzz.sh $(FUZZTIME)

# The race detector needs a C compiler on Linux and Windows.
race:
	CGO_ENABLED=1 go test -race -count=1 ./pkg/... ./internal/... ./test/library

# These install their pinned tools into .tools/, or say what is missing.

tools:
	scripts/tools.sh system wine lab peers authenticator ssm powershell lint actionlint dist

# The linter's cache records paths, so one that checkouts share reports on another's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint:
	scripts/tools.sh lint actionlint
	.tools/actionlint/bin/actionlint
	for module in $(MODULES); do (cd $$module && '$(CURDIR)/.tools/lint/bin/golangci-lint' run ./...) || exit 1; done

compat:
	go test ./test/release/compat

wine:
	scripts/tools.sh system wine
	scripts/wine.sh

e2e:
	scripts/tools.sh system lab peers authenticator ssm powershell dist
	scripts/e2e.sh

bench:
	scripts/tools.sh system lab peers authenticator
	scripts/e2e.sh ./bench ./tunnel -run '^$$' -bench . -benchtime 500x
	go test '$(LATEST)' ./test/library -run '^$$' -bench .
	go test '$(LATEST)' ./internal/kubeconfig/setup -run '^$$' -bench . -benchtime 5x
	go test '$(LATEST)' ./test/kubeconfig -run '^$$' -bench . -benchtime 1x

dist:
	scripts/dist.sh
