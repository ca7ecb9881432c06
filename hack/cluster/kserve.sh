# shellcheck shell=bash
# Builds KServe's controller from its Go module, and installs it with its webhooks, but without Istio or cert-manager.

kserve_version=v0.15.2

build_kserve() {
  say "Building KServe $kserve_version (minutes the first time)"
  from_apt openssl=openssl
  local module=github.com/kserve/kserve@$kserve_version
  # Outside Headroom's module, whose go.sum must not learn of it.
  go -C / mod download "$module"
  kserve_source=$(go env GOMODCACHE)/$module
  CGO_ENABLED=0 GOOS=linux go -C "$kserve_source" build -mod=readonly -ldflags='-s -w' -o "$root/bin/kserve" ./cmd/manager
}

install_kserve() {
  say "Installing KServe"
  local config=$kserve_source/config service=kserve-webhook-server-service
  load_image "$root/bin/kserve" kserve
  openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$service" -addext "subjectAltName=DNS:$service.kserve.svc" \
    -keyout "$state/kserve.key" -out "$state/kserve.crt" 2>/dev/null
  {
    kube create namespace kserve
    kube -n kserve create secret tls kserve-webhook-server-cert --key "$state/kserve.key" --cert "$state/kserve.crt"
    kube create clusterrolebinding kserve-manager --clusterrole kserve-manager-role --serviceaccount kserve:kserve-controller-manager
    # The manager's program is the image's entry point here, and needs no leader, no limit on its CPU and no half a minute to start.
    render "$config"/crd/minimal/serving.*.yaml "$config"/rbac/{role,service_account}.yaml "$config"/configmap/inferenceservice.yaml \
      "$config"/webhook/{service,manifests}.yaml "$config"/manager/manager.yaml |
      sed -E -e "s#/manager:test#/kserve:test#; s#- command:#- args: []#; /- \/manager$/,/--leader-elect/d; s#imagePullPolicy: Always#imagePullPolicy: IfNotPresent#" \
        -e '/^ +limits:$/,+2d; /runAsNonRoot/d; s#initialDelaySeconds: 30#initialDelaySeconds: 1#; s#("disableIstioVirtualHost"): false#\1: true#' \
        -e "s#[$][(]webhookServiceName[)]#$service#; s#[$][(]kserveNamespace[)]#kserve#" \
        -e "s#^  - clientConfig:#&\n      caBundle: $(openssl base64 -A -in "$state/kserve.crt")#" |
      kube -n kserve apply --server-side -f -
  } >/dev/null
  await 180 kube -n kserve wait --for=condition=Available deployment --all --timeout=10s
  export HEADROOM_KSERVE=$kserve_version
}
