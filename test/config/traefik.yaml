# Traefik with its Knative provider, under the names of the test ingress.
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
      - name: traefik
        image: traefik
        args:
        - --global.checknewversion=false
        - --entrypoints.web.address=:8080
        - --experimental.knative
        - --providers.knative
        - --providers.knative.publicentrypoints=web
        - --providers.knative.publicservice.namespace=knative-serving
        - --providers.knative.publicservice.name=test-ingress
        - --providers.knative.privateentrypoints=web
        - --providers.knative.privateservice.namespace=knative-serving
        - --providers.knative.privateservice.name=test-ingress
        # Traefik calls an Ingress ready without probing it, and would apply its routes up to 2 s later.
        - --providers.providersthrottleduration=10ms
        - --providers.knative.throttleduration=100ms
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
- apiGroups: [""]
  resources: [services, secrets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-test-ingress
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-test-ingress}
subjects: [{kind: ServiceAccount, name: test-ingress, namespace: knative-serving}]
