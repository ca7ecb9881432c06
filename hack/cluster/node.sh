# shellcheck shell=bash
# The backend of hack/cluster.sh without Docker: one node in Linux namespaces of its own.
# Its network has no uplink, so nothing sent inside it leaves the machine.

node_pid='' cgroups=()

backend_prepare() {
  [[ $(uname) == Linux ]] || unavailable "missing: kind and a running Docker engine (the other way needs Linux)"
  ((EUID == 0)) || unavailable "missing: root, to start a node without Docker; or install Docker and kind"
  from_apt containerd=containerd ctr=containerd runc=runc iptables=iptables conntrack=conntrack ip=iproute2 \
    openssl=openssl pgrep=procps unshare=util-linux /usr/lib/cni/bridge=containernetworking-plugins
  from_conda kubernetes 'etcd coredns kubectl kubelet kube-apiserver kube-controller-manager kube-scheduler kube-proxy' \
    etcd coredns 'kubernetes-server=1.34' 'kubernetes-client=1.34'
  unshare --net --mount --pid --uts --cgroup --fork true ||
    unavailable "missing: the right to make Linux namespaces (a container must be privileged)"
}

# Containers make cgroups that outlive them. Beneath one of our own, they can be found and removed.
make_cgroups() {
  local controllers path parent
  while IFS=: read -r _ controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}$path
    [[ -e $parent/cgroup.procs ]] || continue
    mkdir "$parent/headroom-$$"
    cgroups+=("$parent/headroom-$$")
    if [[ $controllers == cpuset ]]; then
      cat "$parent/cpuset.cpus" >"$parent/headroom-$$/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$parent/headroom-$$/cpuset.mems"
    fi
  done </proc/self/cgroup
}

backend_up() {
  make_cgroups
  (
    for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
    # The two death signals end every process of the node even if this script is killed outright.
    exec setpriv --pdeathsig KILL unshare --net --mount --pid --uts --cgroup --fork --kill-child \
      "$root/hack/cluster/node-init.sh" "$state" "$api_only"
  ) </dev/null >"$state/node.log" 2>&1 &
  node_pid=$!
  until [[ -e $state/ready ]]; do
    kill -0 $node_pid 2>/dev/null || die "the node did not start:"$'\n'"$(tail -n 8 "$state"/*.log)"
    sleep 0.25
  done
  inside=(nsenter --target "$(pgrep -P $node_pid)" --net --mount --pid --uts --wd="$PWD")
}

backend_down() {
  if [[ -n $node_pid ]]; then
    # unshare returns only when its child, and so the whole PID namespace, has ended.
    kill -KILL "$(pgrep -P $node_pid)" 2>/dev/null || kill -KILL $node_pid 2>/dev/null
    wait $node_pid 2>/dev/null
  fi
  ((${#cgroups[@]} == 0)) || find "${cgroups[@]}" -depth -type d -delete
}

load_image() { "$root/bin/image" "$1" "$HEADROOM_IMAGES/$2:test" | "${inside[@]}" ctr -n k8s.io images import - >/dev/null; }
pinned_image() { containerd_pinned "$1" "${inside[@]}" ctr; }
ingress_url() { HEADROOM_INGRESS=http://$(kube -n knative-serving get service test-ingress -o 'jsonpath={.spec.clusterIP}'); }
