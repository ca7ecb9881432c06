# Adds the grant sidecar to the autoscaler's Pod:
#   kubectl -n knative-serving patch deployment autoscaler --patch-file FILE
#
# It has no probes and no memory limit, on purpose. A container that is unready
# or killed takes the whole Pod out of its Service, which stops scaling from zero.
apiVersion: apps/v1
kind: Deployment
metadata: {name: autoscaler}
spec:
  template:
    spec:
      containers:
      - name: autoscaler # Named so that it stays first, and kubectl's default.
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
