# The namespace of Knative Serving.
systemNamespace: knative-serving

# A release's chart has these by digest. The autoscaler's is only named in the notes, for you to set.
images:
  autoscaler: ko://github.com/headroom/headroom/cmd/autoscaler
  grantSidecar: ko://github.com/headroom/headroom/cmd/grant-sidecar

# The grant sidecar, as a Deployment of its own. Only fibers need it.
sidecar:
  enabled: false
  imagePullSecrets: []

# Keys of the ConfigMap config-fibers.
fibers: {}

# Keeps tenants' pods from the autoscaler's ports.
networkPolicy:
  enabled: false
  prometheusNamespace: monitoring
  # The control plane's addresses, as CIDRs. headroom explain comes from there.
  controlPlane: []

monitoring:
  # A PrometheusRule, for the Prometheus Operator.
  alerts: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # Further labels for both, such as those that your Prometheus selects.
  labels: {}
