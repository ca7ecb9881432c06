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
---
# What headroom explain needs in Knative's namespace. Bind it to those who should use that:
#   kubectl -n knative-serving create rolebinding headroom-explain --role headroom-explain --group GROUP
# It lets them send GET requests to any Pod in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-explain
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: headroom
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/proxy]
  verbs: [get]
