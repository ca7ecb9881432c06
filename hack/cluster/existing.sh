# shellcheck shell=bash
# The backend of hack/cluster.sh for a cluster that the user names with --context.

claimed=false

backend_prepare() {
  [[ -n ${KO_DOCKER_REPO:-} ]] || die "--context needs KO_DOCKER_REPO: a repository that the cluster can pull from"
  HEADROOM_IMAGES=$KO_DOCKER_REPO
  from_conda kubectl kubectl 'kubernetes-client=1.34'
}

backend_up() {
  KUBECONFIG=$KUBECONFIG_BEFORE kubectl config view --minify --flatten --context "$context" >"$KUBECONFIG"
  # Cleaning up deletes these definitions, and with them every object of their kinds.
  local definitions
  definitions=$(kubectl get crd -o name && kubectl get namespace -o name)
  if grep -E '\.(knative\.dev|headroom\.dev|fiberd\.io)$|/(knative-serving|fiberd-system)$' <<<"$definitions" >&2; then
    die "context $context already has the objects above; the tests need a cluster without Knative and fiberd"
  fi
  claimed=true
}

backend_down() {
  $claimed || return 0
  kubectl delete namespace --selector headroom.dev/test --timeout=3m
  { render "$root"/config/*.yaml "$root"/test/config/*.yaml && knative_workloads && knative_definitions; } |
    kubectl delete --ignore-not-found --timeout=3m -f - >/dev/null
}

load_image() { "$root/bin/image" -push "$1" "$HEADROOM_IMAGES/$2:test" >"$state/$2.digest"; }
pinned_image() { cat "$state/$1.digest"; }
ingress_url() { forward_ingress; }
