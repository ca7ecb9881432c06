# The stand-in for Lampyr's router. The one for its controller takes the place of Knative's.
apiVersion: v1
kind: Namespace
metadata:
  name: lampyr-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fiber-router
  namespace: lampyr-system
spec:
  selector:
    matchLabels: {app: fiber-router}
  template:
    metadata:
      labels: {app: fiber-router}
    spec:
      containers:
      - name: router
        image: ko://github.com/headroom/headroom/test/images/lampyr
        env: [{name: ROUTER, value: "true"}]
        resources:
          requests: {cpu: 10m}
        readinessProbe:
          tcpSocket: {port: 9090}
          periodSeconds: 2
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-test-router
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-test-fiberd}
subjects: [{kind: ServiceAccount, name: default, namespace: lampyr-system}]
