# A Service whose requests run in fibers. Its container is the gateway; the program is the fiber-template.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: checkout
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/fiber-template: registry.example.com/shop/checkout@sha256:1111111111111111111111111111111111111111111111111111111111111111
        autoscaling.knative.dev/max-fibers: "500"
        autoscaling.knative.dev/scale-buffer: "20" # fibers
        # The gateway's own pods. A proxy holds far more requests than Knative's default of 100.
        autoscaling.knative.dev/target: "1000"
    spec:
      serviceAccountName: fiber-gateway
      containerConcurrency: 0
      containers:
      - image: ko://github.com/headroom/headroom/cmd/fiber-gateway
        # For gRPC, add: ports: [{name: h2c, containerPort: 8080}]
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: caller, mountPath: /var/run/fiber-caller, readOnly: true}
      volumes:
      - name: caller
        secret: {secretName: fiber-caller}
