# Building and testing need only Go and make. The other tools are fetched and cached by go run.
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
BUF           ?= go run github.com/bufbuild/buf/cmd/buf@v1.75.0
NFPM          := go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# The programs are static. Tests are built the same way, so that the two share what is compiled.
export CGO_ENABLED := 0
# This leaves out gRPC's tracing pages, which cost every command a sixth of its start. Nearly every package depends on it.
TAG := grpcnotrace

.DEFAULT_GOAL := help
.PHONY: help build run test test-root test-traces test-clients test-api test-browser bench lint format generate check-generated check-api release-api verify clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build quorate and quorate-slurm into bin/
	go build -tags $(TAG) -o bin/ ./cmd/...

VERSION ?= $(shell sed -n 's/^var Version = "\(.*\)"/\1/p' rpc/release/release.go)
ARCHES  ?= amd64 arm64
.PHONY: dist test-install
dist: ## Build the deb and rpm packages and the tarballs into dist/
	VERSION='$(VERSION)' ARCHES='$(ARCHES)' NFPM='$(NFPM)' config/packaging/dist

test-install: ARCHES = $(shell go env GOHOSTARCH)
test-install: dist ## Check the packages, and follow docs/install.md on seven hosts; needs root and .ci/install
	$(CLIENTS)/bin/promtool test rules config/packaging/alerts_test.yaml
	go test -tags $(TAG),install -count 1 ./integration/install

define DEMO
set -e
quorate status
out=$$(mktemp)
echo
echo '$$ sbatch --wait --wrap ...'
sbatch --wait --output "$$out" --wrap 'echo "Hello from job $$SLURM_JOB_ID on $$SLURMD_NODENAME"'
cat "$$out"
rm "$$out"
if [ -t 0 ] && [ -t 1 ]; then
	echo
	echo 'This shell is on the cluster. Try sinfo, sbatch, squeue and "quorate dev kill leader".'
	echo 'Exit it to stop the cluster.'
	"$$1" || true
fi
endef

run: export DEMO := $(DEMO)
run: build ## Start a cluster and run a job on it; on a terminal, stay in a shell there
	@bin/quorate dev run -- sh -c "$$DEMO" sh "$${SHELL:-sh}"

# Most tests of integration spend their time waiting for a cluster, so more of them run at once than a small machine has cores.
# Building first keeps several of those packages from compiling the programs at once.
test: build ## Run the tests that an ordinary user can
	go test -tags $(TAG) -p $$(($$(nproc) + 1)) -parallel 3 ./...

.PHONY: simulation
simulation: SEEDS ?= 1-10000
simulation: ## Simulate a cluster through faults, once for each of SEEDS; STORY=1 prints all that happens
	go test -tags $(TAG) -v -count 1 -timeout 0 -run '^Test(Seeds|Fencing)$$' ./integration/simulation -seeds $(SEEDS) $(if $(STORY),-story)

PACKAGES ?= ./...
test-root: ## Run the tests that need root and libnss-extrausers
	go test -tags $(TAG),root -run '^TestRoot' $(PACKAGES)

NODE_PACKAGES := ./agent/... ./integration/launch ./integration/nodes
.PHONY: test-old-kernel test-hardware other-packages
test-old-kernel: build ## Run the node's suites, root's tests too, with the system calls newer than Linux 4.18 denied
	go build -o bin/.oldkernel ./integration/oldkernel
	go test -tags $(TAG),root -parallel 3 -exec $(CURDIR)/bin/.oldkernel $(NODE_PACKAGES)

# Prints the PACKAGES that test-old-kernel leaves out.
other-packages:
	@go list ./... | grep -v -x -F "$$(go list $(NODE_PACKAGES))" | xargs

# Emulation is slow, so of the node's other suites only those tests run that depend on the version of cgroups.
test-hardware: ## Boot an emulated host with two sockets and cgroup v2, and run the tests that RUN matches in it; needs .ci/install
	integration/hardware/boot agent/cgroup agent/proc 'integration/launch:^TestRoot|MemoryUsed' \
		integration/nodes:SessionJoins integration/hardware

TRACES ?= ../shared/traces

test-traces: ## Hold the scheduler to published figures; needs kth-sp2.swf.gz and sdsc-blue.swf.gz in TRACES
	TRACES=$(abspath $(TRACES)) go test -tags $(TAG),traces -timeout 30m -run '^(TestPublishedFigures|TestDefaultStarvesNoJob)' ./server/sim

# The tools open ports of their own, so they get a network that has only loopback.
export CLIENTS ?= $(HOME)/.cache/quorate/clients

test-clients: build ## Drive real workflow tools and MPI; needs root and .ci/install
	unshare --net --uts sh -ec 'ip link set lo up; hostname localhost; \
		go test -tags $(TAG),clients -count 1 -timeout 20m ./integration/clients'

.PHONY: test-containers
test-containers: ## Run jobs in real containers, as ordinary users; needs root and .ci/install
	unshare --net --uts sh -ec 'ip link set lo up; hostname localhost; \
		go test -tags $(TAG),containers -count 1 -parallel 3 -run ^TestApptainer ./integration/containers'

.PHONY: test-training
test-training: build ## Run the example of docs/training.md through a power cut and a hang; needs root and .ci/install
	unshare --net --uts sh -ec 'ip link set lo up; hostname localhost; \
		go test -tags $(TAG),clients -count 1 -timeout 20m ./integration/training'

SITES ?= ../shared/sites
.PHONY: test-sites
test-sites: ## Import the configurations of real Slurm sites, from the directory SITES
	SITES=$(abspath $(SITES)) go test -tags $(TAG),sites -run '^TestPublishedSites$$' ./config/slurmconf

MACHINES ?= ../shared/hardware/machines
.PHONY: test-machines
test-machines: ## Read the copies of real machines' /sys in the directory MACHINES; needs .ci/install
	MACHINES=$(abspath $(MACHINES)) go test -tags $(TAG),machines -run '^TestMachines' ./agent/... ./cmd/internal/ops ./integration/placement

SLURM_LAB ?= ../shared/slurm/slurm-lab
.PHONY: test-slurm
test-slurm: ## Check the recorded layouts and the dump of sacct against a real Slurm, which the program SLURM_LAB installs and runs; needs root
	test -x /usr/sbin/slurmctld || $(SLURM_LAB) install
	SLURM_LAB=$(abspath $(SLURM_LAB)) go test -tags $(TAG),slurm -count 1 -p 1 -run '^TestSlurm' ./integration/placement ./cmd/internal/sacctdump

OPENAPI ?= ../shared/slurm/rest
.PHONY: test-rest
test-rest: ## Check --json and quorate rest against Slurm's OpenAPI documents in the directory OPENAPI
	OPENAPI=$(abspath $(OPENAPI)) go test -tags $(TAG),rest -count 1 -skip ^Fuzz ./integration/rest ./cmd/internal/slurm

test-api: ## Run the examples of docs/api.md and of the SDK; needs .ci/install
	go test -tags $(TAG),clients -count 1 -timeout 20m -run '^TestTheManual' ./integration/api

test-browser: ## Drive the dashboard in headless Chromium; needs .ci/install
	go test -tags $(TAG),clients -count 1 ./integration/browser

.PHONY: test-model
test-model: ## Check the model of the lease protocol with spin; needs .ci/install
	go test -tags $(TAG),model -count 1 -timeout 30m ./integration/model

# The last release.
FROM ?= 8176455
.PHONY: test-upgrade
test-upgrade: ## Upgrade a busy cluster from the commit FROM, roll back, and finalize; needs git
	FROM=$(FROM) go test -tags $(TAG),upgrade -count 1 -timeout 20m ./integration/upgrade

DURATION ?= 90s
SEED     ?= $(TEST_SEED)
.PHONY: test-faults
test-faults: ## Cause faults under load for DURATION, picked by SEED; needs root and .ci/install
	TEST_SEED=$(SEED) go test -tags $(TAG),faults -count 1 -timeout 0 -v ./integration/faults -duration $(DURATION)

.PHONY: bench-resume
bench-resume: ## Time how soon a job runs again after a power cut; needs root and .ci/install
	go test -tags $(TAG),faults -run '^$$' -bench Resume -benchtime 1x ./integration/faults

FUZZTIME ?= 2m
.PHONY: fuzz
fuzz: ## Run each fuzz test in turn, for FUZZTIME
	@grep -r -o --include '*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sort | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; \
		go test -tags $(TAG) -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$${file%/*}" || exit; \
	done

BENCH ?= Jobs|Queue|Failover

bench: ## Run the benchmarks that BENCH matches; SLURM is the words that run a command on a Slurm to compare with
	go test -tags $(TAG) -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./integration/bench -slurm '$(SLURM)'

# The linter's cache holds findings with their paths, so one shared with another checkout reports that one's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint
lint: ## Lint the Go code and the protos, and check their format
	go vet -tags $(TAG),root,traces,clients,sites,install,upgrade,faults,model,hardware,machines,slurm,containers,rest ./...
	$(GOLANGCI_LINT) run
	$(BUF) lint --config .buf.yaml
	$(BUF) format --config .buf.yaml --diff --exit-code

format: ## Format the Go code and the protos
	$(GOLANGCI_LINT) fmt
	$(BUF) format --config .buf.yaml --write

generate: ## Generate Go code from the protos
	$(BUF) generate --config .buf.yaml --template .buf.gen.yaml

check-generated: ## Fail if the generated code or go.mod is out of date
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && \
	$(BUF) generate --config .buf.yaml --template .buf.gen.yaml --output "$$fresh" && \
	for file in $$( (find . -name '*.pb.go'; cd "$$fresh" && find . -name '*.pb.go') | sort -u); do \
		cmp "$$file" "$$fresh/$$file" || { echo "$$file is out of date: run make generate"; exit 1; }; \
	done
	go mod tidy -diff

RELEASED_API := rpc/proto/released.binpb

check-api: ## Fail if quorate.v1 would break a client of the last release
	$(BUF) breaking --config .buf.yaml --against $(RELEASED_API)

release-api: ## Record quorate.v1 as released, for check-api
	$(BUF) build --config .buf.yaml --path rpc/proto/quorate/v1 --exclude-source-info --output $(RELEASED_API)

verify: lint check-generated check-api test ## Run every check that needs no root

clean: ## Remove bin/ and dist/
	rm -rf bin dist
