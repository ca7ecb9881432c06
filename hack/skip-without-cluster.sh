#!/usr/bin/env bash
# Runs a command that needs a cluster. Where none can run it says so and passes, except in CI.
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"

"$@"
status=$?
((status == unavailable_status)) || exit $status
cat >&2 <<'TEXT'

************************************************************************
*  SKIPPED: ALL END-TO-END TESTS. No cluster can run on this machine,  *
*  for the reason above. Nothing was tested against real Knative.      *
************************************************************************

TEXT
[[ -z ${CI:-} ]] || die "in CI, that is a failure"
