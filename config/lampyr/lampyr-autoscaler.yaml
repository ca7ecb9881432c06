# Headroom for a cluster that runs Lampyr. Apply it after ly cluster install.
# Nothing here is named "autoscaler", which that command would take for stock Knative.
apiVersion: v1
kind: Namespace
metadata:
  name: headroom-system
  labels: {app.kubernetes.io/name: headroom}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lampyr-autoscaler
  namespace: headroom-system
  labels: {app.kubernetes.io/name: headroom}
spec:
  selector:
    matchLabels: {app: lampyr-autoscaler}
  template:
    metadata:
      labels: {app: lampyr-autoscaler, app.kubernetes.io/name: headroom}
    spec:
      serviceAccountName: lampyr-autoscaler
      containers:
      - name: lampyr-autoscaler
        image: ko://github.com/headroom/headroom/cmd/lampyr-autoscaler
        args: [] # Such as -dry-run.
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
# Lampyr's own policy admits only port 8080 of the router. Policies add up.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: headroom-scrapes-router
  namespace: lampyr-system
  labels: {app.kubernetes.io/name: headroom}
spec:
  podSelector:
    matchLabels: {app: fiber-router}
  policyTypes: [Ingress]
  ingress:
  - from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: headroom-system}
      podSelector:
        matchLabels: {app: lampyr-autoscaler}
    ports: [{port: 9090, protocol: TCP}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lampyr-autoscaler
  namespace: headroom-system
  labels: {app.kubernetes.io/name: headroom}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-lampyr-autoscaler
  labels: {app.kubernetes.io/name: headroom}
rules:
- apiGroups: [serving.knative.dev]
  resources: [revisions]
  verbs: [list, watch, patch]
- apiGroups: [serving.knative.dev]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [fiberd.io]
  resources: [capacitygrants]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [config-autoscaler]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-lampyr-autoscaler
  labels: {app.kubernetes.io/name: headroom}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-lampyr-autoscaler}
subjects: [{kind: ServiceAccount, name: lampyr-autoscaler, namespace: headroom-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lampyr-autoscaler
  namespace: headroom-system
  labels: {app.kubernetes.io/name: headroom}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lampyr-autoscaler
  namespace: headroom-system
  labels: {app.kubernetes.io/name: headroom}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lampyr-autoscaler}
subjects: [{kind: ServiceAccount, name: lampyr-autoscaler, namespace: headroom-system}]
