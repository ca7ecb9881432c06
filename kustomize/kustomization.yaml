# A Kustomize component for a build that has Knative's serving-core.yaml. sidecar/ is a second one, for fibers.
# Use the copy in a release, which has the files in place of links, and names the images.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- 100-fiberpool.yaml
- 200-autoscaler-role.yaml
- 200-explain.yaml
- 200-sidecar-role.yaml
- 200-user-roles.yaml
- 300-config-fibers.yaml
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: autoscaler, namespace: knative-serving}
    spec:
      template:
        spec:
          containers:
          - name: autoscaler
            image: ko://github.com/headroom/headroom/cmd/autoscaler
