# A Kustomize component that adds the grant sidecar. List it after the one in the folder above.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- path: patch.yaml
  target: {kind: Deployment, name: autoscaler, labelSelector: app.kubernetes.io/name=knative-serving}
