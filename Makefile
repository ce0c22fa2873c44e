# Before the first tag, a version is spelt as Go spells it.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || \
	TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h 2>/dev/null || echo devel)
COMMIT  ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null)
LDFLAGS := -s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)

# The lab builds with the same settings, so that it shares Go's build cache: hence no -trimpath.
export CGO_ENABLED := 0
GO_BUILD := -buildvcs=false
GO_TEST  := $(if $(filter 1,$(RACE)),CGO_ENABLED=1 go test -race -timeout 30m,go test)
ALL_TAGS := e2e,long,bench,real,conformance

LINT_VERSION := 2.12.2
TOOLS        := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/spray
LINT_HOME    := $(TOOLS)/golangci-lint-$(LINT_VERSION)
LINT         := $(LINT_HOME)/bin/golangci-lint

# The linter caches findings with their paths, and cannot filter those of another checkout that is gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.PHONY: build test vet lint e2e e2e-all e2e-real conformance bench demo dist

# bin/spray and bin/lab, both static.
build:
	go build $(GO_BUILD) -ldflags '$(LDFLAGS)' -o bin/spray ./cmd/spray
	go build -C test/lab $(GO_BUILD) -o ../../bin/lab .

# Needs no root and no host. RACE=1 adds the race detector, which needs a C compiler.
test:
	$(GO_TEST) ./...
	cd test/lab && $(GO_TEST) ./...

vet:
	go vet -tags $(ALL_TAGS) ./...
	go vet -C test/lab -tags $(ALL_TAGS) ./...

lint: $(LINT)
	"$(LINT)" run --build-tags $(ALL_TAGS) ./...
	cd test/lab && "$(LINT)" run --build-tags $(ALL_TAGS) ./...

$(LINT):
	if command -v micromamba >/dev/null && \
		micromamba create --yes --quiet --prefix "$(LINT_HOME)" --channel conda-forge golangci-lint=$(LINT_VERSION); then :; \
	else GOBIN="$(LINT_HOME)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); fi

# These need root. The tests start and stop their own labs.
e2e: build
	go test -tags e2e -count=1 -timeout 70m -v ./test/e2e

e2e-all: build
	go test -tags e2e,long -count=1 -timeout 8h -v ./test/e2e

conformance: build
	go test -tags e2e,conformance -count=1 -timeout 8h -v -run TestConformance ./test/e2e

# This one erases the hosts of INVENTORY, and needs no root here. docs/testing.md has its settings.
e2e-real: build
	@test -n "$(INVENTORY)" || { echo "usage: make e2e-real INVENTORY=hosts.yaml" >&2; exit 2; }
	SPRAY_INVENTORY="$(abspath $(INVENTORY))" go test -tags real -count=1 -timeout 4h -v ./test/real

# BENCH picks some of the benchmarks, as a regular expression, and BENCH_RUNS says how often each runs.
ANSIBLE_PLAYBOOK ?= $(or $(shell command -v ansible-playbook),$(TOOLS)/ansible/bin/ansible-playbook)
bench: build $(ANSIBLE_PLAYBOOK)
	go build $(GO_BUILD) -o bin/tasks ./test/bench/tasks
	go test -c -o bin/playbooks.test ./playbooks
	ANSIBLE_PLAYBOOK="$(ANSIBLE_PLAYBOOK)" go test -tags e2e,bench -count=1 -timeout 8h -v -run 'TestBench($(BENCH))' ./test/e2e

$(TOOLS)/ansible/bin/ansible-playbook:
	micromamba create --yes --quiet --prefix "$(TOOLS)/ansible" --channel conda-forge ansible-core

demo: build
	@test/demo.sh

NFPM_VERSION := 2.45.2
NFPM         := $(TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
PLATFORMS    ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist: $(NFPM)
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' NFPM='$(NFPM)' PLATFORMS='$(PLATFORMS)' packaging/dist.sh

$(NFPM):
	GOBIN="$(@D)" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM_VERSION)
