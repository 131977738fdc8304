export CGO_ENABLED := 0

BINARY  := bin/kube-cloud-auth$(shell go env GOEXE)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/kube-cloud-auth/kube-cloud-auth/internal/cli.version=$(VERSION)

.PHONY: build demo test

build:
	go build -trimpath -ldflags '$(LDFLAGS)' -o $(BINARY) ./cmd/kube-cloud-auth

demo: build
	go run ./internal/demo $(BINARY)

test:
	go test -count=1 ./...
