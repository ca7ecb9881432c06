# The grant sidecar as a Deployment of its own, in place of sidecar/patch.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grant-sidecar
  namespace: knative-serving
  labels: {app.kubernetes.io/name: headroom}
spec:
  selector:
    matchLabels: {app: grant-sidecar}
  template:
    metadata:
      labels: {app: grant-sidecar, app.kubernetes.io/name: headroom}
    spec:
      serviceAccountName: grant-sidecar
      containers:
      - name: grant-sidecar
        image: ko://github.com/headroom/headroom/cmd/grant-sidecar
        env:
        - name: SYSTEM_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        resources:
          requests: {cpu: 10m, memory: 40Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: grant-sidecar
  namespace: knative-serving
  labels: {app.kubernetes.io/name: headroom}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-grant-sidecar
  labels: {app.kubernetes.io/name: headroom}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-grant-sidecar}
subjects: [{kind: ServiceAccount, name: grant-sidecar, namespace: knative-serving}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-grant-sidecar
  namespace: knative-serving
  labels: {app.kubernetes.io/name: headroom}
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [config-fibers]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [headroom-grant-sidecar]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-grant-sidecar
  namespace: knative-serving
  labels: {app.kubernetes.io/name: headroom}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-grant-sidecar}
subjects: [{kind: ServiceAccount, name: grant-sidecar, namespace: knative-serving}]
