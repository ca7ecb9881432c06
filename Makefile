# CLUSTER passes flags to hack/cluster.sh, such as CLUSTER='--knative 1.23 --traefik'.
CLUSTER ?=
# E2E_FLAGS passes flags to the tests of make e2e and e2e-long, such as E2E_FLAGS='-run Buffer'.
E2E_FLAGS ?=
# make soak plays SEEDS seeds from FIRST on, or as many as it can FOR a time such as 30m.
SEEDS ?= 1000
FIRST ?= 1
FOR ?= 0
packaging_tools = from_conda helm helm kubernetes-helm=4 && from_conda kubectl kubectl kubernetes-client=1.34
on_cluster = hack/cluster.sh $(CLUSTER)
e2e = go test -tags e2e -count=1 -v -parallel 5 -timeout 120m ./test/e2e

.PHONY: test lint unit promise foresight prometheus packaging soak models calibrate mutants fidelity e2e e2e-long e2e-stock conformance readme chaos demo bench bench-scale truth carry fuzz

test: lint unit promise foresight prometheus packaging e2e

lint:
	hack/lint.sh

unit:
	CGO_ENABLED=1 go test -race -timeout 20m ./...

# FLAGS='-v -run Generated -seed 7 -seeds 1 -show' prints one seed's story and timelines.
promise:
	CGO_ENABLED=0 go test -count=1 -timeout 30m ./test/promise $(FLAGS)

# The simulator beside the virtual cluster. FLAGS='-v -all' compares the whole grid.
foresight:
	CGO_ENABLED=0 go test -count=1 -timeout 90m ./test/foresight $(FLAGS)

prometheus:
	bash -c 'source hack/lib.sh && from_conda prometheus prometheus prometheus && CGO_ENABLED=0 go test -tags e2e -count=1 ./test/prometheus $(FLAGS)'

packaging:
	bash -c 'source hack/lib.sh && $(packaging_tools) && CGO_ENABLED=0 go test -tags e2e -count=1 ./test/packaging $(FLAGS)'

soak:
	CGO_ENABLED=0 go -C test/promise test -timeout 0 -run Generated -seed $(FIRST) -seeds $(SEEDS) -for $(FOR) $(FLAGS)

# 200 models on 20 GPUs, with keep-warm beside stock.
models:
	CGO_ENABLED=0 go -C test/promise test -v -run ManyModels -model-hours 2 $(FLAGS)

# Stock against stock, which tells how often the judge takes chance for harm.
calibrate:
	CGO_ENABLED=0 go -C test/promise test -timeout 0 -run StockAgainstStock -seed $(FIRST) -stock-seeds 300 $(FLAGS)

# FLAGS='-only buffer' plants some of the faults.
mutants:
	CGO_ENABLED=0 go run ./test/mutants $(FLAGS)

fidelity:
	$(on_cluster) go test -tags e2e -count=1 -v -timeout 60m ./test/promise -run TheModelIsTrue $(FLAGS)

# Skips loudly where no cluster can run, and fails there if CI is set.
e2e:
	hack/skip-without-cluster.sh $(on_cluster) $(e2e) -short $(E2E_FLAGS)

e2e-long:
	bash -c 'source hack/lib.sh && from_apt hey=hey && $(packaging_tools)'
	CGO_ENABLED=0 go test -count=1 -v ./test/gateway -run Misroute -requests 100000
	hack/build-released.sh bin/released
	$(on_cluster) --images bin/released --kserve $(e2e) -trials 10 $(E2E_FLAGS)

# The traffic moves on the stock autoscaler, for the figures beside Headroom's. They fail.
e2e-stock:
	-$(on_cluster) $(e2e) -run 'Canary|TwoRoutes|Rollback$$|LittleRoom|IdlePods|TestPacedRollout|SparePodsGiveWay|ThatCrashes|AnswersErrors|Report|KServe' -trials 10 -stock

# FLAGS='--knative 1.23 -only headroom -run MinScale' runs a part, on another release.
conformance:
	hack/conformance.sh $(FLAGS)

readme:
	hack/try-readme.sh $(CLUSTER)

# FLAGS='-run TestChaos -seed 7 -runs 1' repeats one run. Only the node backend's API server can be stopped.
chaos:
	$(on_cluster) --backend node go test -tags e2e -count=1 -v -timeout 90m ./test/chaos $(FLAGS)

# FLAGS='-only rollout -runs 3' repeats one part.
demo:
	$(on_cluster) go run ./test/demo $(FLAGS)

truth:
	$(on_cluster) go run ./test/truth

# What one activator can carry, which sets the limits of one-queue.
carry:
	$(on_cluster) --backend node --activators 1 go run ./test/carry

bench:
	CGO_ENABLED=0 go run ./test/bench
	CGO_ENABLED=0 go test -p 1 -run '^$$' -bench . -benchtime 2s ./test/bench ./test/gateway ./pkg/autoscaler/ledger ./internal/cluster

# FLAGS='-profiles DIR' also takes profiles.
bench-scale:
	hack/cluster.sh --api-only go run ./test/scale $(FLAGS)

fuzz:
	for package in pkg/apis/settings internal/base/season internal/sim/trace internal/fiber/homeconfig internal/cli/manifest internal/fiber/fiberd/caller \
			internal/cluster internal/knative/placement internal/knative/quota internal/knative/rollout internal/knative/scaleon pkg/reconciler/grants pkg/reconciler/lampyr test/gateway; do \
		CGO_ENABLED=0 go test -run '^$$' -fuzz . -fuzztime 30s -fuzzminimizetime 1x ./$$package || exit; \
	done
