#!/usr/bin/env bash
# Process 1 of the node's namespaces: isolates them from the host, then runs Kubernetes.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/../lib.sh"
(($$ == 1)) || die "only hack/cluster.sh may run this: it rewrites mounts and the network"
state=$1 api_only=$2 address=10.244.0.1
cd "$state"

isolate_mounts() {
  local hierarchies name setting
  hierarchies=$(awk '$3 == "cgroup" { sub(".*/", "", $2); print $2 }' /proc/mounts)
  mount --make-rprivate /
  mount -t proc proc /proc
  mount -t sysfs sysfs /sys
  if [[ -n $hierarchies ]]; then
    mount -t tmpfs none /sys/fs/cgroup
    for name in $hierarchies; do
      mkdir "/sys/fs/cgroup/$name"
      mount -t cgroup -o "${name/systemd/none,name=systemd}" none "/sys/fs/cgroup/$name"
    done
    # Starting a dozen pods takes both cores of a small machine. That must not delay the ones that serve.
    if [[ -e /sys/fs/cgroup/cpu/cpu.shares ]]; then
      mkdir /sys/fs/cgroup/cpu/k8s.io
      echo 65536 >/sys/fs/cgroup/cpu/k8s.io/cpu.shares
    fi
  else
    # cgroup v2 hands controllers down only from a cgroup without processes.
    mount -t cgroup2 none /sys/fs/cgroup
    mkdir /sys/fs/cgroup/node
    mapfile -t processes </sys/fs/cgroup/cgroup.procs
    for process in "${processes[@]}"; do echo "$process" >/sys/fs/cgroup/node/cgroup.procs || true; done
    sed -E 's/[a-z_]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi
  # The kubelet would change these for the whole host, so it is shown the values that it wants.
  for name in vm kernel; do mount --bind -o ro "/proc/sys/$name" "/proc/sys/$name"; done
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
    echo "${setting#*=}" >"sysctl-${setting##*/}"
    mount --bind "sysctl-${setting##*/}" "/proc/sys/${setting%=*}"
  done
  for name in /run /var/log /var/lib/kubelet /var/lib/cni; do
    mkdir -p $name
    mount -t tmpfs none $name
  done
  mount --make-rshared /var/lib/kubelet
}

isolate_network() {
  hostname node
  ip link set lo up
  ip link add cni0 type bridge
  ip address add $address/16 dev cni0
  ip link set cni0 up
  ip route add default dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

write_configuration() {
  local token file
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=kubernetes -keyout key.pem -out cert.pem \
    -addext "subjectAltName=IP:$address,IP:10.96.0.1,IP:127.0.0.1,DNS:kubernetes.default.svc"
  for file in "$root"/hack/cluster/node/*; do
    sed -e "s#@STATE@#$state#g" -e "s#@ADDRESS@#$address#g" -e "s#@TOKEN@#$token#g" "$file" >"${file##*/}"
  done
}

start() {
  "$@" >>"$1.log" 2>&1 &
  echo $! >"$1.pid"
}

# A test stops the API server by killing it. It comes back when the file api-server-down does not exist.
run_api_server() {
  while true; do
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address \
      --service-cluster-ip-range=10.96.0.0/16 --tls-cert-file=cert.pem --tls-private-key-file=key.pem \
      --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-key-file=key.pem \
      --service-account-signing-key-file=key.pem --service-account-issuer=https://kubernetes.default.svc \
      --kubelet-preferred-address-types=InternalIP
    wait $! || true
    while sleep 0.25 && [[ -e api-server-down ]]; do :; done
  done
}

isolate_mounts
isolate_network
write_configuration
start etcd --data-dir etcd --unsafe-no-fsync
run_api_server &
if $api_only; then
  await 120 kubectl get --raw /readyz
  touch ready
  wait
fi
start containerd --config containerd.toml
await 60 ctr version
"$root/bin/image" "$root/bin/images/pause" dev.local/pause:test | ctr -n k8s.io images import -
await 120 kubectl get --raw /readyz
# The long grace period keeps the only node, and so every Pod, ready while the kubelet finds a restarted API server.
start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --root-ca-file=cert.pem \
  --service-account-private-key-file=key.pem --node-monitor-grace-period=5m
start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false
start kubelet --kubeconfig=kubeconfig --config=kubelet.yaml --node-ip=$address
start kube-proxy --kubeconfig=kubeconfig --oom-score-adj=0 --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --masquerade-all
start coredns -conf Corefile
await 120 kubectl wait --for=condition=Ready node/node --timeout=1s
await 60 kubectl get serviceaccount default
touch ready
wait
