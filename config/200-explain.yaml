# What headroom explain needs in Knative's namespace. Bind it to those who should use that:
#   kubectl -n knative-serving create rolebinding headroom-explain --role headroom-explain --group GROUP
# It reaches one port, where the autoscaler tells them only of the Revisions that they may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-explain
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: headroom
rules:
- apiGroups: [""]
  resources: [services/proxy]
  # Kubernetes compares this with the name in the URL, scheme and port included.
  resourceNames: ["http:headroom-explain:8010"]
  verbs: [get]
---
apiVersion: v1
kind: Service
metadata:
  name: headroom-explain
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: headroom
spec:
  selector:
    app: autoscaler
  ports:
  - {name: http, port: 8010, targetPort: 8010}
