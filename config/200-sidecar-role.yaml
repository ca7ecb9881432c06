# All that the grant sidecar needs in Revisions' namespaces. The label adds it to
# the ClusterRole of Knative's "controller" ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-grant-sidecar
  labels:
    app.kubernetes.io/name: headroom
    serving.knative.dev/controller: "true"
rules:
- apiGroups: [headroom.dev]
  resources: [fiberpools]
  verbs: [list, watch]
- apiGroups: [headroom.dev]
  resources: [fiberpools/status]
  verbs: [patch]
- apiGroups: [fiberd.io]
  resources: [capacitygrants]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [fiber-caller] # caller-secret in config-fibers
  verbs: [get]
# To say why homes do not come. The Secret with the seal key is looked at only where it may be read.
- apiGroups: [fiberd.io]
  resources: [grantpolicies]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [fiberd-grant]
  verbs: [get]
