# Whoever may view a namespace may view its FiberPools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-fiberpool-reader
  labels:
    app.kubernetes.io/name: headroom
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [headroom.dev]
  resources: [fiberpools]
  verbs: [get, list, watch]
