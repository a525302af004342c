# Rendered from manifests/chart/templates/deferred/crd.yaml by `make manifests`. Edit that file, not this one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deferreds.holdfast.dev
  labels:
    app.kubernetes.io/name: holdfast
  annotations:
    # Deleting a CRD deletes its objects, and those are the users'.
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: holdfast.dev
  scope: Namespaced
  names: {kind: Deferred, singular: deferred, plural: deferreds}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Applied, type: string, jsonPath: .status.applied}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Resources that holdfast applies once their kind is served, as the ServiceAccount holdfast-deferred.
          required: [spec]
          properties:
            spec:
              type: object
              required: [resources]
              properties:
                resources:
                  type: array
                  description: Whole manifests. No Secret, no Deferred, and nothing of another namespace.
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                requires:
                  type: array
                  description: More to wait for, as secret/NAME[:KEY], configmap/NAME[:KEY], crd/PLURAL.GROUP[:VERSION], job/NAME or service/NAME.
                  items: {type: string}
                prune:
                  type: boolean
                  description: Delete an applied resource when it leaves the list, once all others are applied. Deleting the Deferred never deletes anything.
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64, default: -1}
                applied: {type: string, description: 'How many resources are applied, as in 1/2.'}
                resources:
                  type: array
                  items:
                    type: object
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                      name: {type: string}
                      uid: {type: string, description: The object that pruning may delete.}
                      state: {type: string, enum: [Applied, Waiting, Failed]}
                      reason: {type: string}
                      message: {type: string}
                conditions:
                  type: array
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
