#!/usr/bin/env bash
# Regenerates the deep copies, the FiberPool CRD and the gRPC code.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
export CGO_ENABLED=0 GOBIN=$tools/protobuf-plugins

controller_gen() { go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.19.0 "$@"; }
controller_gen object paths=./pkg/apis/... paths=./internal/fiber/fiberd
controller_gen crd paths=./pkg/apis/... output:crd:stdout >config/100-fiberpool.yaml

from_conda protobuf protoc libprotobuf
go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.10
go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.5.1
PATH=$GOBIN:$PATH protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative \
  internal/fiber/fiberd/grantv1/fibers.proto
