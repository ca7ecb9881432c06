#!/usr/bin/env bash
# Tidies go.mod and writes vendor/, which git ignores. With a version, such as
# v0.48.2, it first moves to that release of Knative Serving and what that pins.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($#)); then go get "knative.dev/serving@$1"; fi
go mod tidy
go mod vendor
