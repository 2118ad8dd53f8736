# Flags for the benchmark, as in: make bench ARGS='-only speed -rows get'
ARGS ?=
# What make package builds for.
ARCHS ?= amd64 arm64

.PHONY: build test bench package

build:
	CGO_ENABLED=0 go build -trimpath -o bin/seawall ./cmd/seawall

test:
	.ci/install-packages redis-server redis-sentinel chromium curl git gcc
	.ci/install-linter
	CGO_ENABLED=0 go build ./...
	go vet ./...
	bin/golangci-lint run ./...
	go test -race ./...

bench: build
	.ci/install-packages nginx haproxy wrk hey taskset:util-linux /usr/lib/nginx/modules/ngx_stream_module.so:libnginx-mod-stream
	go run ./bench $(ARGS)

package:
	configs/package/build $(ARCHS)
