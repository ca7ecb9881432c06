#!/usr/bin/env bash
# Builds a release from a clone of the last commit, and follows the README with its images and CLI on the test cluster.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"

clone=$(mktemp -d)
trap 'rm -rf "$clone"' EXIT
git clone --quiet "file://$root" "$clone"
platform=linux/$(go env GOARCH)
CLI_PLATFORMS=$platform KO_DOCKER_REPO=registry.example.com/headroom "$clone/hack/release.sh"
mkdir "$clone/cli"
tar -xzf "$clone/dist/headroom-${platform/\//-}.tar.gz" -C "$clone/cli"

# Only this backend takes image archives, in place of the README's registry.
hack/cluster.sh --backend node "$@" go test -tags e2e -count=1 -v ./test/e2e -run TestTheReadme -clone "$clone"
