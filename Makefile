GO      ?= go
PREFIX  ?= /usr/local
BIN     ?= bin/drainit
DIST    ?= dist
GOARCH  ?= $(shell $(GO) env GOARCH)
VERSION := $(shell sed -n 's/^const version = "\(.*\)"/\1/p' cmd/drainit/help.go)
ARCHES  := amd64 arm64 arm ppc64le s390x riscv64

# The tools that only maintainers need are built into .tools on first use.
LINT := .tools/golangci-lint
NFPM := .tools/nfpm

# docs/architecture.md explains these flags.
GCFLAGS := -gcflags=all=-l
LDFLAGS := -s -w -buildid=
EXPERIMENT := $(shell GOEXPERIMENT=nogreenteagc $(GO) env GOEXPERIMENT 2>/dev/null)
ifeq ($(GOARCH),amd64)
LDFLAGS += -E drainit_entry -funcalign=1
endif
ifeq ($(GOARCH),arm64)
LDFLAGS += -E drainit_entry
endif

TEST := $(GO) test -count=1 -timeout 30m

.PHONY: build install demo example test test-real test-race test-builds soak fuzz lint docs bench dist clean

build:
	CGO_ENABLED=0 GOOS=linux GOARCH=$(GOARCH) GOEXPERIMENT=$(EXPERIMENT) \
		$(GO) build -trimpath -buildvcs=false $(GCFLAGS) -ldflags '$(LDFLAGS)' -o '$(BIN)' ./cmd/drainit

install: build
	install -D -m 755 '$(BIN)' '$(DESTDIR)$(PREFIX)/bin/drainit'
	install -D -m 644 docs/drainit.1 '$(DESTDIR)$(PREFIX)/share/man/man1/drainit.1'

demo: build
	@$(GO) run ./examples/demo '$(BIN)'

# Puts what Dockerfile.example copies into bin. BUSYBOX must be a static build.
example: build
	cp '$(or $(BUSYBOX),/bin/busybox)' '$(dir $(BIN))busybox'

test:
	$(TEST) ./...

# Needs root and the Debian packages that .ci/run lists.
test-real: $(NFPM) examples/worker/node_modules
	$(TEST) -tags real -v ./test/real

test-race:
	$(TEST) -race $$($(GO) list ./... | grep -v /test/)
	TEST_BUILD=race $(TEST) ./test/e2e

# The other ways to build: without the linker flags, with os/signal, and for arm64.
test-builds:
	TEST_BUILD=plain $(TEST) ./test/e2e
	TEST_BUILD=portable $(TEST) ./test/e2e
	GOARCH=arm64 $(TEST) -exec qemu-aarch64-static ./internal/boot
	TEST_BUILD=arm64 $(TEST) -v ./test/e2e -run '^Test(Signal|Exit|Tree)'

soak:
	TEST_ROUNDS=200 $(TEST) -v ./test/e2e -run '^TestFault(TaskLimit|EarlyStop)'

fuzz:
	for target in health:Request health:Reply health:Notify health:Target internal/environ:Parse internal/environ:Expand internal/program:ELF; do \
		$(GO) test ./$${target%:*} -run '^$$' -fuzz "^Fuzz$${target#*:}$$" -fuzztime $(or $(FUZZTIME),20s) || exit; done

lint: $(LINT)
	for arch in $(ARCHES); do GOARCH=$$arch $(GO) vet ./cmd/... ./internal/boot ./reaper || exit; done
	$(GO) vet -tags real ./...
	$(LINT) run --build-tags real ./...
	$(LINT) run --build-tags purego ./internal/boot

docs:
	$(GO) test ./cmd/drainit -run TestReference -update

# Needs tini, dumb-init, catatonit and npm. ONLY=start,latency chooses rows.
bench:
	$(GO) run ./test/bench -only '$(ONLY)'

dist: $(NFPM)
	VERSION=$(VERSION) NFPM='$(abspath $(NFPM))' packaging/dist.sh '$(DIST)' $(ARCHES)

clean:
	rm -rf bin dist .tools examples/worker/node_modules

examples/worker/node_modules: examples/worker/package-lock.json
	cd examples/worker && npm ci --no-audit --no-fund

$(LINT):
	GOBIN='$(CURDIR)/.tools' $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(NFPM):
	GOBIN='$(CURDIR)/.tools' $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
