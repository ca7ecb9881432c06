apiVersion: v1
kind: ConfigMap
metadata:
  name: config-fibers
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: headroom
data:
  _example: |
    # Copy a key out of this block to set it. The values shown are the defaults.
    # A change to anything that a home is made of replaces the homes, new ones first.

    # fiberd's image, pinned by digest. Required.
    image: ""
    # proc, runc, gvisor or hyperlight. The GrantPolicy and the namespace must allow it.
    runtime: proc
    # Required for hyperlight.
    helper-image: ""
    # The Secret, in each Revision's namespace, that opens a sealed zygote. Required for hyperlight.
    seal-key-secret: ""
    # The Secret, in each Revision's namespace, with the gateways' client certificate.
    caller-secret: fiber-caller

    # A home's ceiling is the memory of all its fibers. Left empty, it is fiber-memory for each, plus
    # sandbox-memory on gVisor, and at least 1536Mi for a small home or 16Mi a fiber for a larger one.
    # Set these to choose it yourself, for homes of up to small-home-fibers and for the rest.
    small-home-fibers: "100"
    small-home-ceiling: ""
    ceiling-per-fiber: ""
    sandbox-memory: 90Mi
    max-ceiling: 64Gi
    # A home's memory is its ceiling plus at least this.
    memory-overhead: 512Mi
    # The CPU request of a small home, and that for each fiber of a larger one.
    small-home-cpu: 10m
    cpu-per-fiber: 1m
    max-cpu: "2"
    # A home is replaced before fiberd's audit log fills this.
    ephemeral-storage: 10Gi
    # An extended resource of which each home takes one. For hyperlight the default is hyperlight.dev/hypervisor.
    device: ""
    # A PodTemplateSpec to start from, for node selectors, tolerations, env and args.
    # Its resources, and an argument -grant-ceiling, win over the keys above.
    pod-template: ""

    # A home whose Pod stays unschedulable for this long is withdrawn.
    unschedulable-timeout: 30s
    # So is one that has served, and then has no available Pod for this long.
    unavailable-timeout: 5m
    # The wait after a failed home. It doubles with each failure in a row.
    retry-backoff: 10s
    max-retry-backoff: 5m
