# To add a part, give it test-<part> and lint-<part> targets and list them in
# TESTS and LINTS. A "## text" after a target is its line in `make help`.
TESTS := test-go test-web test-python test-modules test-postgres-versions test-alerts
LINTS := lint-go lint-modules lint-generated lint-compat lint-python lint-web lint-shell

GO          ?= go
PKGS        ?= ./...
GOTESTFLAGS ?=
RACE        ?=
# The linter runs vet, with more checks than go test would.
GOTEST      := $(GO) test -vet=off
# The modules apart, which ./... does not reach. They keep their dependencies out of users' builds.
MODULES     := $(dir $(wildcard examples/*/go.mod internal/dev/*/go.mod))

# SQLite is C translated to Go. The race detector makes it many times slower, and has nothing of ours to find in it.
# Only that package goes without: one that uses sync.Map would give the whole program a copy that the detector cannot follow.
RACEFLAGS := -race -gcflags=modernc.org/sqlite/lib=-race=false

# These slow tests do one thing at a time, in code that other tests run concurrently, so the race detector
# has nothing to find in them. With RACE=1 they run apart, without it. Each is the start of a test's name.
SEQUENTIAL_TESTS := \
	TestSeeds TestTheSimulationCatches TestInterleaving TestRequestsAreLimitedForEachUser \
	TestCostDoesNotGrow TestPagesForEachMessageStayFlat TestALongTrickleStaysFlat \
	TestAnUrgentMessageIsFoundWithoutReading TestABulkLoadCostsClaimsNothing TestDeletingManyRowsByHandIsLinear TestCleanupStopsAtTheFirstChunk \
	TestFridaysPointsFlow TestAWriteIsWatchedUntil TestAWriteThatCannotBeDecided TestAwardsFailAfterFourteenDays TestRetriesBackOffThenFail \
	TestTheManualsGoSnippetsCompile TestTheDemoWorksFromAnUnpackedArchive
SEQUENTIAL := ($(shell echo $(SEQUENTIAL_TESTS) | tr ' ' '|'))

TOOLS            := .tools
# This must be a version that conda-forge has.
GOLANGCI_VERSION := v2.12.2
GOLANGCI_LINT    ?= $(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
OAPI_CODEGEN     := $(TOOLS)/oapi-codegen-v2.9.0/oapi-codegen
APIDIFF          := $(TOOLS)/apidiff-v0.0.0-20261121134650-e1094eeca1b5/apidiff
OASDIFF          := $(TOOLS)/oasdiff-v1.39.0/oasdiff

# The linter finds a cached result by the files' contents, but the result names the files by their full paths.
# In another checkout it cannot read them to see what is exempt, so each path that is checked out has its own cache.
export GOLANGCI_LINT_CACHE := $(abspath $(TOOLS))/lint-cache$(CURDIR)

.DEFAULT_GOAL := help
.PHONY: bench-server bench-taps generate baselines bench web dist run-outbox-forwarder run-outbox-publisher simulate chaos help build run tools test test-installing test-sequential quick lint clean $(TESTS) $(LINTS)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/ (needs only Go)
	$(GO) build -o bin/ ./server/cmd/...

dist: ## Build release archives and their checksums into dist/ (VERSION names them)
	$(GO) run ./internal/dev/dist -version "$(VERSION)"

run: ## Start the demo: the server, SQLite and a fake OSM (needs only Go)
	@echo "Building the server. The first time, Go also fetches and compiles its modules, which takes up to three minutes on two cores."
	$(GO) build -o bin/ ./server/cmd/patrolsync
	bin/patrolsync demo

run-outbox-forwarder: ## Start the relay on SQLite, forwarding to an endpoint that prints (needs only Go)
	$(GO) build -o bin/ ./server/cmd/outbox-relay
	bin/outbox-relay demo forward

run-outbox-publisher: ## Start the relay on SQLite, publishing to a broker that prints (needs only Go)
	$(GO) build -o bin/ ./server/cmd/outbox-relay
	bin/outbox-relay demo publish

# These run whole programs, link a broker's client, need a server, or try many random steps.
SLOW := /examples/|/dev/|/cmd/|/e2e|/relay|/apiclient|/publish/.|/pgstore|/sqlstore|/sqlitestore|/redis|/pglisten

quick: ## Run the quick Go tests, on memory and SQLite (needs only Go)
	TEST_DATABASE_URL= TEST_REDIS_URL= $(GOTEST) -short -p 4 $(GOTESTFLAGS) $$($(GO) list $(PKGS) | grep -vE '$(SLOW)')

# These may call apt-get, so they run one at a time.
INSTALLING := test-web test-python test-alerts

# Much of each suite's time goes in waiting, so three run at once.
test: ## Run every test, on a private Postgres and Redis (TESTS, PKGS and GOTESTFLAGS narrow it; RACE=1 looks for races)
	$(GO) build -o $(TOOLS)/ ./internal/dev/withservices
	$(TOOLS)/withservices $(MAKE) --no-print-directory -j3 test-installing $(filter-out $(INSTALLING),$(TESTS)) \
		$(and $(RACE),$(filter test-go,$(TESTS)),test-sequential)

test-installing:
	@for suite in $(filter $(INSTALLING),$(TESTS)); do $(MAKE) --no-print-directory $$suite || exit; done

test-go:
	$(GOTEST) -p 4 $(if $(RACE),$(RACEFLAGS) -skip '^$(SEQUENTIAL)') $(GOTESTFLAGS) $(PKGS) $(GOTESTARGS)

test-sequential:
	all=$$($(GO) list -f '{{.ImportPath}} {{.Dir}}' $(PKGS)) && \
	some=$$(echo "$$all" | while read -r package dir; do ! grep -qsE '^func $(SEQUENTIAL)' "$$dir"/*_test.go || echo $$package; done) && \
	if [ -n "$$some" ]; then $(GOTEST) -run '^$(SEQUENTIAL)' $(GOTESTFLAGS) $$some; fi

# This suite and the next go without the race detector, since test-go runs the same concurrent code.
test-modules:
	for module in $(MODULES); do $(GO) test -C $$module -vet=off $(GOTESTFLAGS) ./... || exit; done

# -short leaves out the cases whose results do not depend on the server's version.
test-postgres-versions: ## Run pgstore's tests on Postgres 13 and 18, from conda-forge
	$(GO) build -o $(TOOLS)/ ./internal/dev/withservices
	for version in 13 18; do $(TOOLS)/withservices -postgres $$version $(GOTEST) -parallel 4 $(GOTESTFLAGS) -count=1 -short ./outbox/pgstore || exit; done

test-alerts: ## Check and test the Prometheus alerts alone
	server/deploy/monitoring/check.sh

simulate: ## Run 100,000 seeds of the fault simulation (SEEDS changes the number)
	GOGC=400 $(GO) test ./internal/dev/simulation -v -count=1 -timeout=0 -run 'Seeds|Catches' -seeds $(or $(SEEDS),100000)

chaos: ## Send 10,000 awards through killed servers, databases and a faulty OSM
	$(MAKE) --no-print-directory test TESTS=test-go PKGS=./server/internal/e2e/chaos GOTESTFLAGS="-v -count=1 -timeout=0" GOTESTARGS="-awards 10000 -rounds 4"

bench: ## Measure the outbox beside River, Watermill and bare SQL (BENCHFLAGS=-h lists the flags)
	$(GO) run -C internal/dev/bench . $(BENCHFLAGS)

bench-server: ## Measure the whole server: boards' polls, submissions, sockets, idling and long histories (BENCH=History picks one)
	$(MAKE) --no-print-directory test TESTS=test-go PKGS=./server/internal/e2e/load GOTESTFLAGS="-run=None -bench=$(or $(BENCH),.) -benchtime=1x -timeout=0"

bench-taps: ## Measure the time from a tap on a phone to the board, on two replicas (needs Node.js)
	BENCH=1 $(MAKE) --no-print-directory test-web WEBTESTFLAGS="-- --workers=1"

lint: $(LINTS) ## Run the linters

# Each run of the linter analyses all dependencies afresh, so the modules share one run, in a workspace.
# This one stays out, since it would raise the versions that the others use.
LINTED_ALONE    := internal/dev/migrationtools/
LINTED_TOGETHER := $(filter-out $(LINTED_ALONE),$(MODULES))

lint-go: $(GOLANGCI_LINT)
	export GOWORK="$(abspath $(TOOLS)/lint.work)" && rm -f "$$GOWORK" && $(GO) work init $(LINTED_TOGETHER:%="$$PWD"/%) "$$PWD" && \
		$(GOLANGCI_LINT) run --allow-serial-runners $(PKGS) $(LINTED_TOGETHER:%=./%...)

lint-modules: $(GOLANGCI_LINT)
	for module in . $(MODULES); do $(GO) mod tidy -C $$module -diff || exit; done
	cd $(LINTED_ALONE) && "$(abspath $(GOLANGCI_LINT))" run --allow-serial-runners ./...

lint-shell:
	@command -v shellcheck >/dev/null || { echo "This needs shellcheck. Install it, or name other linters in LINTS." >&2; exit 1; }
	shellcheck -x $$(git grep -lE '^#!.*(ba)?sh$$' -- ':!*.go' ':!*.md')

web: ## Regenerate the web apps' API types and built files (needs Node.js)
	server/web/scripts/tools.sh
	GO=$(GO) server/web/scripts/build.sh

test-web: build
	server/web/scripts/tools.sh browsers
	$(GO) build -o $(TOOLS)/ ./internal/dev/withservices
	cd server/web && ../../$(TOOLS)/withservices npm test $(WEBTESTFLAGS)

lint-web:
	server/web/scripts/tools.sh
	GO=$(GO) server/web/scripts/build.sh check
	cd server/web && npm run lint

generate: $(OAPI_CODEGEN) ## Regenerate the OpenAPI document, its Go client and the web apps (needs Node.js)
	GO=$(GO) server/apiclient/generate.sh $(OAPI_CODEGEN)
	$(MAKE) --no-print-directory web

lint-generated: $(OAPI_CODEGEN)
	GO=$(GO) server/apiclient/generate.sh $(OAPI_CODEGEN) check

lint-compat: $(APIDIFF) $(OASDIFF)
	APIDIFF=$(APIDIFF) OASDIFF=$(OASDIFF) internal/dev/compat/guard.sh check

baselines: $(APIDIFF) build ## At a release, record its APIs and stored data (RELEASE=v3 names them)
	@test -n "$(RELEASE)" || { echo "Name the release, as in: make baselines RELEASE=v3" >&2; exit 1; }
	$(MAKE) --no-print-directory lint-generated lint-compat
	APIDIFF=$(APIDIFF) internal/dev/compat/guard.sh record
	$(MAKE) --no-print-directory test TESTS=test-go PKGS=./server/internal/e2e/fixtures GOTESTFLAGS="-count=1 -run ThisBuild" GOTESTARGS="-write $(RELEASE)"
	$(MAKE) --no-print-directory test TESTS=test-go GOTESTFLAGS="-count=1 -run TheContractOf" GOTESTARGS=-record \
		PKGS="./internal/dev/compat ./server/internal/e2e ./server/cmd/outbox-relay"
	server/web/scripts/tools.sh chromium
	cd server/web && RELEASE=$(RELEASE) npm test -- stored.spec.ts -g "this build"

test-python: build
	PATROLSYNC_BIN="$(abspath bin/patrolsync)" client-python/check.sh test

lint-python:
	client-python/check.sh lint

# The suites and linters install what they lack, but cannot do so side by side. This installs what they would collide over.
tools: $(GOLANGCI_LINT)
	server/web/scripts/tools.sh browsers
	$(GO) build -o $(TOOLS)/ ./internal/dev/withservices
	for flags in "" "-postgres 13" "-postgres 18"; do $(TOOLS)/withservices $$flags true || exit; done

# Each tool's directory ends with its version, which is the stem of these rules.
install = echo "Building $(@F) $* into $(@D), which can take a few minutes." && GOBIN="$(abspath $(@D))" $(GO) install $(1)@$*

# This one takes minutes to compile, so a ready build comes first.
$(TOOLS)/golangci-lint-%/golangci-lint:
	{ command -v micromamba && micromamba create -qy -p "$(abspath $(@D))/conda" -c conda-forge golangci-lint=$(*:v%=%) && \
		ln -s conda/bin/golangci-lint $@; } || { $(call install,github.com/golangci/golangci-lint/v2/cmd/golangci-lint); }

$(TOOLS)/oapi-codegen-%/oapi-codegen:
	$(call install,github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen)

$(TOOLS)/apidiff-%/apidiff:
	$(call install,golang.org/x/exp/cmd/apidiff)

$(TOOLS)/oasdiff-%/oasdiff:
	$(call install,github.com/oasdiff/oasdiff)

clean: ## Delete built programs and installed tools
	rm -rf bin dist $(TOOLS)
