apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: protections.holdfast.dev
  labels:
    app.kubernetes.io/name: holdfast
  annotations:
    # Deleting a CRD deletes its objects, and those are the users'.
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: holdfast.dev
  scope: Namespaced
  names: {kind: Protection, singular: protection, plural: protections}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Entries, type: integer, jsonPath: .status.entries}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Gives holdfast's settings to objects of its namespace whose manifests cannot carry them.
          required: [spec]
          properties:
            spec:
              type: object
              required: [objects]
              properties:
                observe:
                  type: boolean
                  description: Only record what holdfast would have done. No write is changed or refused, and none fails while holdfast is down.
                objects:
                  type: array
                  description: The first entry that names an object counts. An object's own label wins over all.
                  maxItems: 500
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind:
                        type: string
                        description: As a manifest has it, such as Secret.
                        maxLength: 63
                        pattern: '^[A-Za-z][-A-Za-z0-9]*$'
                      group:
                        type: string
                        description: The API group, without a version. It is needed only where the kind is ambiguous.
                        maxLength: 253
                        pattern: '^[-.a-z0-9]*$'
                      name:
                        type: string
                        description: The object's name. It is plain text, in which * stands for any characters.
                        minLength: 1
                        maxLength: 253
                      protect:
                        type: string
                        description: As the label holdfast.dev/protect. Use generated, as holdfast scan writes it, for what a chart makes up.
                        enum: [write-once, create-only, filled, generated, disabled]
                      fields:
                        type: array
                        description: What is protected, such as data.password. The default is each key of a Secret or ConfigMap.
                        items: {type: string, minLength: 1}
                      generated:
                        type: object
                        description: The marks of the fields that a chart makes up. holdfast scan writes them; do not edit them.
                        x-kubernetes-preserve-unknown-fields: true
                      onOverwrite:
                        type: string
                        description: Put the stored value back (keep, the default), refuse the write (deny), or only record it (warn).
                        enum: [keep, deny, warn]
                      onDelete:
                        type: string
                        description: By default a delete saves a copy. keep always gives it to the next create, deny refuses the delete, and allow saves nothing.
                        enum: [allow, deny, keep]
                      writers:
                        type: array
                        description: The users, and group:NAME items, that may change the values. * is a wildcard.
                        items: {type: string, minLength: 1}
                      reload:
                        type: boolean
                        description: Roll this workload when a Secret or ConfigMap that it uses changes.
                    x-kubernetes-validations:
                      - {rule: has(self.protect) || has(self.reload), message: 'give protect, or reload: true'}
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64, default: -1}
                entries: {type: integer, description: How many entries name a kind and a name that an object can have.}
                conditions:
                  type: array
                  description: Ready is True once the API server enforces every entry of this generation.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
