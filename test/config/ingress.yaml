apiVersion: apps/v1
kind: Deployment
metadata:
  name: test-ingress
  namespace: knative-serving
spec:
  selector:
    matchLabels: {app: test-ingress}
  template:
    metadata:
      labels: {app: test-ingress}
    spec:
      serviceAccountName: test-ingress
      containers:
      - name: ingress
        image: ko://github.com/headroom/headroom/test/images/ingress
        resources:
          requests: {cpu: 50m}
        readinessProbe:
          tcpSocket: {port: 8080}
          periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: test-ingress
  namespace: knative-serving
spec:
  selector: {app: test-ingress}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: test-ingress
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-test-ingress
rules:
- apiGroups: [networking.internal.knative.dev]
  resources: [ingresses, ingresses/status]
  verbs: [get, list, watch, update]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-test-ingress
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-test-ingress}
subjects: [{kind: ServiceAccount, name: test-ingress, namespace: knative-serving}]
