# What gateways need once in each namespace, beside fiber-caller.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fiber-gateway
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fiber-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-fiberpool-reader}
subjects: [{kind: ServiceAccount, name: fiber-gateway}]
