# shellcheck shell=bash
# Builds the images and installs Knative Serving and an ingress.

HEADROOM_IMAGES=dev.local # Knative resolves no tags under this name, so no registry is needed.
inside=(env)
kube() { "${inside[@]}" kubectl "$@"; }

build_programs() {
  say "Building Knative $knative_version and Headroom (minutes the first time)"
  [[ $ingress != traefik ]] || from_conda traefik traefik 'traefik=3.7'
  build_knative
  (
    cd "$root" || exit
    export CGO_ENABLED=0
    go mod download # Inside the node there is no network.
    go build -o bin/ ./test/cmd/image ./cmd/headroom
    export GOOS=linux
    go build -ldflags='-s -w' -o bin/images/ ./cmd/{autoscaler,fiber-gateway,grant-sidecar,lampyr-autoscaler} ./test/images/...
  )
}

load_images() {
  local program
  for program in "$knative_programs"/*; do load_image "$program" "knative-${program##*/}"; done
  [[ $ingress != traefik ]] || load_image "$(command -v traefik)" traefik
  for program in "$root"/bin/images/* ${more_images:+"$more_images"/*}; do load_image "$program" "${program##*/}"; done
}

# render FILE...: the manifests with our images, the version label that a release has, and CPU requests that fit two cores.
render() {
  local file
  for file; do
    sed -E -e "s#ko://knative.dev/serving/cmd/([a-z]+)#$HEADROOM_IMAGES/knative-\1:test#" \
      -e "s#ko://github.com/.*/([a-z-]+)\$#$HEADROOM_IMAGES/\1:test#" \
      -e "s#image: traefik\$#image: $HEADROOM_IMAGES/traefik:test#" \
      -e "s#(app.kubernetes.io/version): devel#\1: $knative_version#" \
      -e 's#cpu: 100m$#cpu: 30m#; s#cpu: 300m$#cpu: 100m#' "$file"
    printf '\n---\n'
  done
}

knative_definitions() {
  local serving
  serving=$(module_config serving)/core
  render "$serving"/100-namespace.yaml "$serving"/300-resources/*.yaml "$serving"/configmaps/*.yaml \
    "$(module_config networking)"/*.yaml "$(module_config caching)"/*.yaml
}

knative_workloads() {
  local serving
  serving=$(module_config serving)/core
  render "$serving"/200-serviceaccount.yaml "$serving"/200-roles/*.yaml \
    "$serving"/deployments/{activator,autoscaler,controller,webhook}.yaml "$serving"/webhooks/*.yaml
}

ingress_workloads() { render "$root/test/config/$ingress.yaml"; }

install_knative_definitions() {
  knative_definitions | kube apply --server-side -f - >/dev/null
  await 60 kube wait --for=condition=Established crd --all
  # With the default Lease of a minute, every test that restarts the autoscaler would mostly wait.
  kube -n knative-serving patch configmap config-leader-election --type merge \
    --patch '{"data": {"lease-duration": "15s", "renew-deadline": "10s", "retry-period": "2s"}}' >/dev/null
}

install_knative() {
  install_knative_definitions
  # The activator and the controller read these only when they start.
  local network="\"mesh-compatibility-mode\": \"$mesh_mode\""
  [[ $ingress != traefik ]] || network+=', "ingress-class": "traefik.ingress.networking.knative.dev"'
  kube -n knative-serving patch configmap config-network --type merge --patch "{\"data\": {$network}}" >/dev/null
  HEADROOM_KNATIVE_MANIFESTS=$state/knative.yaml
  knative_workloads >"$HEADROOM_KNATIVE_MANIFESTS"
  ingress_workloads | cat "$HEADROOM_KNATIVE_MANIFESTS" - | kube apply --server-side -f - >/dev/null
  kube -n knative-serving scale deployment activator --replicas "$activators" >/dev/null
  await 300 kube -n knative-serving wait --for=condition=Available deployment --all --timeout=10s
  # The first write that passes also shows that the webhook answers.
  await 60 kube -n knative-serving patch configmap config-deployment --type merge \
    --patch '{"data": {"queue-sidecar-cpu-request": "5m"}}'
}

# forward_ingress: reaches the test ingress over loopback, for clusters whose Pods are out of reach.
forward_ingress() {
  kubectl -n knative-serving port-forward service/test-ingress :80 >"$state/forward.log" 2>&1 &
  forwarder=$!
  await 30 grep -q 'Forwarding from 127' "$state/forward.log"
  HEADROOM_INGRESS=http://$(grep -om1 '127.0.0.1:[0-9]*' "$state/forward.log")
}

# containerd_pinned NAME CTR...: names an imported image by its digest, as fiberd demands.
containerd_pinned() {
  local tagged=$HEADROOM_IMAGES/$1:test pinned
  pinned=$HEADROOM_IMAGES/$1@$("${@:2}" -n k8s.io images list "name==$tagged" | grep -om1 'sha256:[0-9a-f]*')
  "${@:2}" -n k8s.io images tag "$tagged" "$pinned" >/dev/null
  echo "$pinned"
}
