# The stand-in for fiberd's controller. It needs the Secret fiberd-system/fiberd-ca, which the tests make.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitygrants.fiberd.io
spec:
  group: fiberd.io
  scope: Namespaced
  names: {kind: CapacityGrant, plural: capacitygrants, singular: capacitygrant, shortNames: [cg]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
            properties:
              name: {type: string, maxLength: 56}
          spec:
            type: object
            required: [zygote, fibers, callerThumbprint, podTemplate]
            x-kubernetes-validations:
            - rule: has(self.helperImage) == (self.runtime == 'hyperlight')
            - rule: self.runtime != 'hyperlight' || !has(self.zygote.registry) || has(self.zygote.sealKeySecretName)
            properties:
              zygote:
                type: object
                required: [digest]
                x-kubernetes-validations: [{rule: has(self.command) != has(self.registry)}]
                properties:
                  digest: {type: string, pattern: "^sha256:[a-f0-9]{64}$"}
                  command: {type: array, minItems: 1, items: {type: string}}
                  registry:
                    type: string
                    maxLength: 255
                    # The host is localhost, or has a dot or a port.
                    pattern: '^(http://)?(localhost|[a-z0-9]([a-z0-9-]*[a-z0-9])?((\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)+|:[0-9]{1,5}))(:[0-9]{1,5})?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+$'
                  sealKeySecretName: {type: string}
              fibers:
                type: object
                required: [max]
                x-kubernetes-validations: [{rule: "!has(self.warm) || self.warm <= self.max"}]
                properties:
                  max: {type: integer, format: int32, minimum: 1}
                  warm: {type: integer, format: int32, minimum: 0}
              writeBudget: {x-kubernetes-int-or-string: true}
              callerThumbprint: {type: string, pattern: "^[A-Za-z0-9_-]{43}$"}
              runtime: {type: string, default: proc, enum: [proc, runc, gvisor, hyperlight]}
              helperImage: {type: string, minLength: 1, maxLength: 456}
              podTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grantpolicies.fiberd.io
spec:
  group: fiberd.io
  scope: Cluster
  names: {kind: GrantPolicy, plural: grantpolicies, singular: grantpolicy}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata:
  name: fiberd-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fiberd-k8s-controller
  namespace: fiberd-system
spec:
  selector:
    matchLabels: {app: fiberd-k8s-controller}
  template:
    metadata:
      labels: {app: fiberd-k8s-controller}
    spec:
      containers:
      - name: controller
        image: ko://github.com/headroom/headroom/test/images/fiberd-controller
        resources:
          requests: {cpu: 10m}
        readinessProbe:
          tcpSocket: {port: 8443}
          periodSeconds: 2
        # Unread, but it keeps the Pod from starting before the Secret exists.
        volumeMounts: [{name: ca, mountPath: /ca}]
      volumes: [{name: ca, secret: {secretName: fiberd-ca}}]
---
apiVersion: v1
kind: Service
metadata:
  name: fiberd-k8s-controller
  namespace: fiberd-system
spec:
  selector: {app: fiberd-k8s-controller}
  ports: [{port: 8443}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-test-fiberd
rules:
- apiGroups: [fiberd.io]
  resources: [capacitygrants, capacitygrants/status]
  verbs: [list, watch, patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, update]
- apiGroups: [""]
  resources: [pods, services, serviceaccounts, secrets]
  verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-test-fiberd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-test-fiberd}
subjects: [{kind: ServiceAccount, name: default, namespace: fiberd-system}]
