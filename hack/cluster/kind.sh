# shellcheck shell=bash
# The kind backend of hack/cluster.sh.

cluster=headroom-$$

backend_prepare() {
  { have kind && docker info &>/dev/null; } || unavailable "missing: kind and a running Docker engine"
  from_conda kubectl kubectl 'kubernetes-client=1.34'
}
backend_up() { kind create cluster --name "$cluster" --kubeconfig "$KUBECONFIG" --wait 3m; }
backend_down() { kind delete cluster --name "$cluster" --kubeconfig "$KUBECONFIG"; }

load_image() {
  "$root/bin/image" "$1" "$HEADROOM_IMAGES/$2:test" >"$state/image.tar"
  kind load image-archive --name "$cluster" "$state/image.tar"
}
pinned_image() { containerd_pinned "$1" docker exec "$cluster-control-plane" ctr; }
ingress_url() { forward_ingress; }
