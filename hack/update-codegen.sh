#!/usr/bin/env bash
# Regenerates the deep copies and the FiberPool CRD.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

controller_gen() { go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.19.0 "$@"; }
controller_gen object paths=./pkg/apis/... paths=./internal/fiberd/...
controller_gen crd paths=./pkg/apis/... output:crd:stdout >config/100-fiberpool.yaml
