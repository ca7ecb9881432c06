#!/usr/bin/env bash
# Fails on any change under pkg/ that breaks a program written against a recorded release.
# With --record NAME, it records the working tree's pkg/ as that release.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root/hack/apidiff"
export CGO_ENABLED=0 # As the images are built, so that both share one build cache.
releases=$root/test/released/testdata

if (($# == 0)); then
  # By folder, so that a release whose file is missing fails.
  exports=()
  for release in "$releases"/*/; do exports+=("${release}api.gz"); done
  go run . -root "$root" "${exports[@]}"
  say "pkg/ is compatible with every recorded release (${#exports[@]})"
elif [[ $# == 2 && $1 == --record && $2 =~ ^[[:alnum:]][[:alnum:]._-]*$ ]]; then
  [[ ! -e $releases/$2/api.gz ]] || die "$2 is recorded already, and a release never changes"
  mkdir -p "$releases/$2"
  go run . -root "$root" -record "$releases/$2/api.gz"
  say "Recorded $2. For its lists and stored state, see test/released/testdata/README.md"
else
  die "usage: hack/apidiff.sh [--record NAME]"
fi
