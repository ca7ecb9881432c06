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
    # proc, runc, gvisor or hyperlight.
    runtime: proc
    # Both required for hyperlight. The Secret is in each Revision's namespace.
    helper-image: ""
    seal-key-secret: ""
    # The Secret, in each Revision's namespace, with the gateways' client certificate.
    caller-secret: fiber-caller

    # A home of up to small-home-fibers gets this ceiling (the memory of all its fibers) and CPU request.
    small-home-fibers: "100"
    small-home-ceiling: 1536Mi
    small-home-cpu: 10m
    # A larger one gets so much for each fiber, up to the maximum.
    ceiling-per-fiber: 16Mi
    max-ceiling: 64Gi
    cpu-per-fiber: 1m
    max-cpu: "2"
    # A home's memory is its ceiling plus this.
    memory-overhead: 512Mi
    ephemeral-storage: 10Gi
    # An extended resource of which each home takes one. For hyperlight the default is hyperlight.dev/hypervisor.
    device: ""
    # A PodTemplateSpec to start from, for node selectors, tolerations, env and args.
    pod-template: ""

    # A home whose Pod stays unschedulable for this long is withdrawn.
    unschedulable-timeout: 30s
    # So is one that has served, and then has no available Pod for this long.
    unavailable-timeout: 5m
    # The wait after a failed home. It doubles with each failure in a row.
    retry-backoff: 10s
    max-retry-backoff: 5m
