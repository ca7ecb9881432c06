#!/usr/bin/env bash
# Runs go vet and golangci-lint on all code, tests included.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
export CGO_ENABLED=0 # As the images are built, so that both share one build cache.

from_conda lint golangci-lint 'golangci-lint=2.12'
go vet -tags e2e ./...
golangci-lint run
