NOMAD_VERSION      := 1.11.3
CONSUL_VERSION     := 1.7.3
DUCKDB_VERSION     := 1.5.1
GOLANGCI_VERSION   := v2.16.0
HC_INSTALL_VERSION := v0.10.0

# Tools on PATH are used as they are. Missing ones go into the ignored .tools.
TOOLS := $(CURDIR)/.tools
export PATH := $(PATH):$(TOOLS)/bin

MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/go.mod))
# Some tests on real processes need a steady load, so only one other package runs beside them. Those that mostly wait run three at once.
TESTFLAGS ?= -tags integration -race -count=1 -p 2 -parallel 3 -timeout 25m

# This comes last, since its 20 processes would starve the tests beside it.
ALONE := ^TestChaos$$

SEED   ?= 1
FAULTS ?= 200

PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
DIST      ?= dist

.PHONY: dist soak build demo test test-unit chaos lint bench bench-traces nomad consul duckdb golangci-lint

build:
	CGO_ENABLED=0 go build -trimpath -o bin/mantid ./cmd/mantid

# An archive is named by the version that Go stamps into the binary, which is what `mantid version` prints.
dist:
	@set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; mkdir -p "$(DIST)" "$$work/out"; \
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -buildvcs=auto -trimpath -ldflags=-s -o "$$work/mantid" ./cmd/mantid; \
		name=mantid-$$(go version -m "$$work/mantid" | awk '$$1 == "mod" { gsub(/[()]/, ""); print $$3 }')-$$platform; \
		mkdir -p "$$work/$$name/bin"; mv "$$work/mantid" "$$work/$$name/bin"; cp -R LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs jobspecs monitoring "$$work/$$name"; \
		rm "$$work/$$name"/jobspecs/*.go; tar -czf "$$work/out/$$name.tar.gz" -C "$$work" "$$name"; \
	done; \
	(cd "$$work/out" && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz | tee SHA256SUMS); mv "$$work"/out/* "$(DIST)"

demo: build
	bin/mantid dev --demo

# Needs only Go. The tests on real processes have the build tag integration. Some tests mostly wait, so more
# packages run at once than a small machine has cores.
test-unit:
	go test -p 4 -short -vet=off ./...

test: nomad consul duckdb
	@sh .ci/prerequisites
	@status=0; for module in $(MODULES); do \
		(cd $$module && set -x && go test $(TESTFLAGS) $(if $(VERBOSE),-v) -skip '$(ALONE)' ./...) || status=1; \
	done; \
	(set -x && go test $(TESTFLAGS) $(if $(VERBOSE),-v) -run '$(ALONE)' ./e2e/chaos) || status=1; exit $$status

# Every wait in a fault has a limit of its own. ONLY names kinds of fault, with commas between.
chaos: nomad consul
	go test -tags integration -count=1 -timeout 0 -v -run '^TestChaos$$' ./e2e/chaos -seed $(SEED) -faults $(FAULTS) -only '$(ONLY)'

# With the settings of `build`, the linters and the tests' binaries share what is compiled.
lint golangci-lint: export CGO_ENABLED := 0
lint golangci-lint: export GOFLAGS := $(shell go env GOFLAGS) -trimpath
lint: golangci-lint
	@for module in $(MODULES); do \
		(cd $$module && set -x && go vet -tags integration ./... && golangci-lint run --config "$(CURDIR)/.golangci.yml" ./...) || exit 1; \
	done

soak:
	go test -tags integration -count=1 -timeout 0 -v ./e2e/soak -soak $(or $(DURATION),20m)

bench: duckdb
	cd bench && go run .

bench-traces:
	$(if $(TRACES),,$(error name the directory of traces: make bench-traces TRACES=DIR))
	cd bench && go run ./traces -dir "$(abspath $(TRACES))" -svg "$(CURDIR)/docs/autoscaling-benchmark.svg"

nomad: VERSION := $(NOMAD_VERSION)
consul: VERSION := $(CONSUL_VERSION)
nomad consul:
	@command -v $@ >/dev/null || { \
		echo "Installing $@ $(VERSION) into $(TOOLS)"; mkdir -p "$(TOOLS)/bin"; \
		if command -v micromamba >/dev/null; then \
			micromamba create -q -y -p "$(TOOLS)/$@" --override-channels -c conda-forge $@=$(VERSION) && \
			ln -sf "../$@/bin/$@" "$(TOOLS)/bin/$@"; \
		else \
			go run github.com/hashicorp/hc-install/cmd/hc-install@$(HC_INSTALL_VERSION) install -version $(VERSION) -path "$(TOOLS)/bin" $@; \
		fi; }

duckdb:
	@command -v $@ >/dev/null || ! command -v micromamba >/dev/null || { \
		echo "Installing $@ $(DUCKDB_VERSION) into $(TOOLS)"; mkdir -p "$(TOOLS)/bin"; \
		micromamba create -q -y -p "$(TOOLS)/$@" --override-channels -c conda-forge duckdb-cli=$(DUCKDB_VERSION) && \
		ln -sf "../$@/bin/$@" "$(TOOLS)/bin/$@"; }

golangci-lint:
	@command -v $@ >/dev/null || { \
		echo "Installing $@ $(GOLANGCI_VERSION) into $(TOOLS)"; \
		GOBIN="$(TOOLS)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION); }
