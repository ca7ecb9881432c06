#!/usr/bin/env bash
# Runs Knative Serving's own autoscaling tests, unchanged, on the stock autoscaler and on Headroom.
# Its arguments go to test/conformance.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
export CGO_ENABLED=0

say "Building Knative's tests and their images"
go mod download
# Built within Knative's module, since its tests need modules that Headroom does not.
serving=$(go list -mod=readonly -m -f '{{.Dir}}' knative.dev/serving)
go -C "$serving" test -mod=readonly -vet=off -c -tags e2e -ldflags='-s -w' -o "$root/bin/conformance/" ./test/e2e ./test/ha
go -C "$serving" build -mod=readonly -ldflags='-s -w' -o "$root/bin/conformance/images/" \
  ./test/test_images/{autoscale,configmimic,helloworld,pizzaplanetv2}

# The tests reach the ingress on port 80, which only this backend offers.
hack/cluster.sh --backend node --images bin/conformance/images go run ./test/conformance "$@"
