apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
failCgroupV1: false
maxPods: 250
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
clusterDNS: ["@ADDRESS@"]
clusterDomain: cluster.local
resolvConf: ""
# Open, because only processes inside the node's network namespace can connect.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# Without cgroups for pods, the kubelet crashes in this feature's code if a pod is deleted by force while it syncs that pod.
featureGates: {InPlacePodVerticalScaling: false}
