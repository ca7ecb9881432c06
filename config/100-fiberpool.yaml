---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: fiberpools.headroom.dev
spec:
  group: headroom.dev
  names:
    kind: FiberPool
    listKind: FiberPoolList
    plural: fiberpools
    shortNames:
    - fp
    singular: fiberpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.fibers
      name: Fibers
      type: integer
    - jsonPath: .status.readyFibers
      name: ReadyFibers
      type: integer
    - jsonPath: .spec.homes
      name: Homes
      type: integer
    - jsonPath: .status.readyHomes
      name: ReadyHomes
      type: integer
    - jsonPath: .spec.maxFibers
      name: Limit
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FiberPool is the fiber capacity of the Revision with the same name. The
          autoscaler writes the spec and the grant sidecar writes the status.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: FiberPoolSpec is the autoscaler's decision, with the settings
              that the sidecar and the gateway need.
            properties:
              fibers:
                description: Fibers is how many fibers there should be room for, spare
                  ones included.
                format: int32
                minimum: 0
                type: integer
              gateways:
                description: Gateways is how many pods of the Revision share the homes,
                  and so the spare fibers.
                format: int32
                type: integer
              homeSize:
                description: HomeSize is the number of fibers in a home. The last
                  homes are smaller where maxFibers demands it.
                format: int32
                minimum: 1
                type: integer
              homes:
                description: Homes is how many CapacityGrants should serve.
                format: int32
                maximum: 4096
                minimum: 0
                type: integer
              idleTimeoutSeconds:
                description: IdleTimeoutSeconds is how long an idle fiber above the
                  buffer is kept for reuse.
                format: int64
                type: integer
              maxFibers:
                description: MaxFibers limits the sum of the homes that serve.
                format: int32
                maximum: 4096
                minimum: 1
                type: integer
              memory:
                anyOf:
                - type: integer
                - type: string
                description: Memory is what one fiber may dirty.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              minFibers:
                description: MinFibers is the Revision's min-fibers, or 0 while it
                  is unreachable.
                format: int32
                type: integer
              mode:
                description: Mode says whether a fiber serves one request or many.
                enum:
                - fresh
                - reuse
                type: string
              requestsPerFiber:
                description: RequestsPerFiber is how many requests a fiber serves
                  at once.
                format: int32
                minimum: 1
                type: integer
              spareFibers:
                description: SpareFibers is how many of them are buffer.
                format: int32
                type: integer
              template:
                description: Template is the zygote, as registry/path@sha256:digest.
                type: string
              timeoutSeconds:
                description: TimeoutSeconds is the Revision's request timeout, and
                  so the longest that a home drains.
                format: int64
                type: integer
            required:
            - fibers
            - homeSize
            - homes
            - idleTimeoutSeconds
            - maxFibers
            - mode
            - requestsPerFiber
            - template
            - timeoutSeconds
            type: object
          status:
            description: FiberPoolStatus is what the sidecar has made of the spec.
            properties:
              backoff:
                description: Backoff is set from the failure of a home until all wanted
                  homes serve.
                properties:
                  failures:
                    description: Failures is the number of failed attempts in a row.
                    format: int32
                    type: integer
                  message:
                    description: Message is the cause of the last failure, as its
                      source reported it.
                    type: string
                  reason:
                    description: Reason is the cause of the last failure, as one word.
                    type: string
                  retryAt:
                    description: RetryAt is the earliest time for the next attempt.
                    format: date-time
                    type: string
                required:
                - failures
                - message
                - reason
                - retryAt
                type: object
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              homeRequestsPerSecond:
                description: |-
                  HomeRequestsPerSecond is how many requests a home's clone rate allows, as the gateways
                  have measured it. It is a million where requests hardly need Clones, and 0 while unknown.
                format: int32
                type: integer
              homeStartupSeconds:
                description: HomeStartupSeconds is how long the latest home took from
                  its creation to its readiness.
                format: int64
                type: integer
              homes:
                items:
                  description: Home is one CapacityGrant of the pool.
                  properties:
                    fibers:
                      description: Fibers is the most fibers that run there.
                      format: int32
                      type: integer
                    name:
                      description: Name is the name of the CapacityGrant.
                      type: string
                    phase:
                      description: Phase is Starting, Ready, Unready or Draining.
                      type: string
                    podUID:
                      description: PodUID identifies the home's Pod, and is the grant
                        UID in its tokens.
                      type: string
                  required:
                  - fibers
                  - name
                  - phase
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              observedGeneration:
                format: int64
                type: integer
              readyFibers:
                description: ReadyFibers is the sum of the homes in phase Ready.
                format: int32
                type: integer
              readyHomes:
                description: ReadyHomes is the number of homes in phase Ready.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
