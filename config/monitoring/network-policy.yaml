# Keeps tenants' pods from the autoscaler's ports. Its metrics tell of every namespace, as stock Knative's do.
# Edit the two marked places before you apply it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: headroom-autoscaler
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: headroom
spec:
  podSelector:
    matchLabels: {app: autoscaler}
  policyTypes: [Ingress]
  ingress:
  # Stats from the activators and from the other replicas, which also pass on headroom explain's queries.
  - from:
    - podSelector: {}
  - ports: [{port: 9090}]
    from:
    - namespaceSelector:
        # EDIT: the namespace of your Prometheus.
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # headroom explain comes from the API server, or from its tunnel in kube-system.
  - ports: [{port: 8010}]
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
    # EDIT: the addresses of the control plane.
    - ipBlock: {cidr: 192.0.2.0/24}
