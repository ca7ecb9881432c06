#!/usr/bin/env bash
# Runs a command against a throw-away cluster with stock Knative Serving, then cleans up.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"

usage() {
  cat <<'TEXT'
usage: hack/cluster.sh [FLAG...] COMMAND [ARG...]

  --backend kind   a kind cluster; the default where kind and a Docker engine exist
  --backend node   one Kubernetes node in Linux namespaces of its own; needs root
  --context NAME   an existing cluster without Knative; images go to KO_DOCKER_REPO
  --images DIR     also make an image of each program in DIR
  --api-only       the node's API server alone, with Knative's CRDs and ConfigMaps
  --knative 1.23   the release of Knative Serving: 1.21, the default, 1.22 or 1.23
  --traefik        Traefik as the ingress, in place of the test ingress
  --kserve         also KServe's controller, built from its Go module
  --activators N   how many activators run; by default 2
  --mesh-mode M    Knative's mesh-compatibility-mode; by default disabled

COMMAND gets KUBECONFIG, HEADROOM_INGRESS, HEADROOM_IMAGES, HEADROOM_HOME_IMAGE and
HEADROOM_KNATIVE_MANIFESTS, the file with Knative's workloads, and with --kserve HEADROOM_KSERVE.
Exit status 69 means that no cluster can run on this machine.
TEXT
}

# With Knative's default of auto, an activator that starts a Revision on a busy node can take a slow probe for a
# mesh. It then sends that Revision's requests to busy pods too, and keeps to those that it has connections to.
backend='' context='' more_images='' api_only=false kserve=false knative='' ingress=ingress activators=2 mesh_mode=disabled
while [[ ${1:-} == -* ]]; do
  case $1 in
  --backend) backend=${2:?--backend needs kind or node} && shift 2 ;;
  --context) backend=existing context=${2:?--context needs a name} && shift 2 ;;
  --images) more_images=${2:?--images needs a folder} && shift 2 ;;
  --api-only) api_only=true && shift ;;
  --knative) knative=${2:?--knative needs a release} && shift 2 ;;
  --traefik) ingress=traefik && shift ;;
  --kserve) kserve=true && shift ;;
  --activators) activators=${2:?--activators needs a count} && shift 2 ;;
  --mesh-mode) mesh_mode=${2:?--mesh-mode needs auto, enabled or disabled} && shift 2 ;;
  -h | --help) usage && exit ;;
  *) usage >&2 && die "unknown flag $1" ;;
  esac
done
(($#)) || { usage >&2 && die "no command given"; }
[[ $activators =~ ^[1-9][0-9]?$ ]] || die "--activators must be from 1 to 99, not $activators"
[[ $mesh_mode =~ ^(auto|enabled|disabled)$ ]] || die "--mesh-mode must be auto, enabled or disabled, not $mesh_mode"
if $api_only; then
  [[ ${backend:=node} == node ]] || die "--api-only needs the node backend"
  ! $kserve || die "--api-only runs no pods, so it cannot have --kserve"
elif [[ -z $backend ]]; then
  backend=node
  if have kind && docker info &>/dev/null; then backend=kind; fi
fi
[[ $backend =~ ^(kind|node)$ || -n $context ]] || die "unknown backend $backend: use kind or node"

# A backend defines backend_prepare, backend_up, backend_down, load_image, pinned_image,
# ingress_url, and the array `inside`: the prefix of a command that must reach the cluster.
# shellcheck source=hack/cluster/release.sh
source "$root/hack/cluster/release.sh"
# shellcheck source=hack/cluster/knative.sh
source "$root/hack/cluster/knative.sh"
# shellcheck source=hack/cluster/kserve.sh
source "$root/hack/cluster/kserve.sh"
# shellcheck disable=SC1090
source "$root/hack/cluster/$backend.sh"

choose_knative "$knative"
backend_prepare
build_programs
! $kserve || build_kserve

state=$(mktemp -d "${TMPDIR:-/tmp}/headroom.XXXXXX")
export KUBECONFIG_BEFORE=${KUBECONFIG:-} KUBECONFIG=$state/kubeconfig
forwarder='' command_pid=''
clean_up() {
  trap '' INT TERM HUP
  say "Cleaning up"
  # shellcheck disable=SC2086
  kill $command_pid $forwarder 2>/dev/null || true
  backend_down || true
  rm -rf "$state"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

say "Starting the cluster ($backend)"
backend_up
if $api_only; then
  install_knative_definitions
else
  say "Loading images"
  load_images
  say "Installing Knative Serving"
  install_knative
  ! $kserve || install_kserve
  ingress_url
  HEADROOM_HOME_IMAGE=$(pinned_image home)
fi
export HEADROOM_INGRESS HEADROOM_IMAGES HEADROOM_HOME_IMAGE HEADROOM_KNATIVE_MANIFESTS

say "Running $*"
# In the background, because bash runs a trap only between foreground commands.
CGO_ENABLED=0 "${inside[@]}" "$@" <&0 &
command_pid=$!
wait $command_pid
