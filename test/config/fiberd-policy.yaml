# The stand-in for the admission policy of fiberd's controller. Like that, it tells only of the first thing that is wrong.
apiVersion: fiberd.io/v1alpha1
kind: GrantPolicy
metadata:
  name: default
spec:
  images: [HOME_REPOSITORY]
  helperImages: [helper]
  registries: [standin.test]
  runtimes: [proc, hyperlight]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fiberd-grants
spec:
  paramKind: {apiVersion: fiberd.io/v1alpha1, kind: GrantPolicy}
  matchConstraints:
    resourceRules: [{apiGroups: [fiberd.io], apiVersions: ["*"], operations: [CREATE], resources: [capacitygrants]}]
  validations:
  - message: the zygote's registry is not in the GrantPolicy
    expression: params.spec.registries.exists(r, (object.spec.zygote.registry + '/').startsWith(r + '/'))
  - message: the image is not in the GrantPolicy
    expression: params.spec.images.exists(r, ['/', ':', '@'].exists(s, object.spec.podTemplate.spec.containers[0].image.startsWith(r + s)))
  - message: the runtime is not in the GrantPolicy
    expression: object.spec.runtime in params.spec.runtimes
  - message: the namespace may not use the runtime
    expression: namespaceObject.metadata.labels[?('runtimes.fiberd.io/' + object.spec.runtime)].orValue('') == 'true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fiberd-grants
spec:
  policyName: fiberd-grants
  paramRef: {name: default, parameterNotFoundAction: Deny}
  validationActions: [Deny]
