# What the autoscaler needs beyond stock Knative's rights. The label adds it to
# the ClusterRole of Knative's "controller" ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-autoscaler
  labels:
    app.kubernetes.io/name: headroom
    serving.knative.dev/controller: "true"
rules:
- apiGroups: [""]
  resources: [resourcequotas, limitranges, nodes]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [headroom.dev]
  resources: [fiberpools]
  verbs: [list, watch, create, patch, delete]
