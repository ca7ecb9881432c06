#!/usr/bin/env bash
# Runs Knative Serving's own autoscaling tests, unchanged, on the stock autoscaler and on Headroom.
# Its arguments go to test/conformance, but for a first --knative RELEASE.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=hack/cluster/release.sh
source "$root/hack/cluster/release.sh"
cd "$root"
export CGO_ENABLED=0

release=1.21
if [[ ${1:-} == --knative ]]; then release=${2:?--knative needs a release} && shift 2; fi
choose_knative "$release"

say "Building the tests of Knative $knative_version and their images"
# Built within Knative's module, since its tests need modules that Headroom does not.
go -C "$knative_source" test -mod=readonly -vet=off -c -tags e2e -ldflags='-s -w' -o "$root/bin/conformance/" ./test/e2e ./test/ha
go -C "$knative_source" build -mod=readonly -ldflags='-s -w' -o "$root/bin/conformance/images/" \
  ./test/test_images/{autoscale,configmimic,helloworld,pizzaplanetv2}

# The tests reach the ingress on port 80, which only this backend offers.
hack/cluster.sh --backend node --knative "$release" --mesh-mode auto --images bin/conformance/images go run ./test/conformance "$@"
