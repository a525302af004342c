# Rendered from manifests/chart/templates/protect/webhooks.yaml by `make manifests`. Edit that file, not this one.
# What ships is public, and only checks. holdfast copies these entries into configurations of its own, which have a secret
# path and do the work; see docs/security.md. Until those are in force, as in an upgrade, the routes here do it.
# There is no caBundle on purpose. holdfast maintains it, and a re-apply must not fight over it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
webhooks:
  - name: protect.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: "holdfast-system", path: /mutate/protect}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    # A second call would see our own repair of managedFields, and mistake the writer.
    reinvocationPolicy: Never
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["CREATE","UPDATE"]}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["holdfast-system"]}
    # One expression, since the API server pays for each and `&&` stops early. No webhook here is called for namespace
    # teardown, garbage collection, a kind that inherits its labels, or a new claim, which inherits them too.
    matchConditions:
      - name: a-change-or-a-create-under-keep
        expression: >-
          object != oldObject
          && !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
          && !(request.resource.group + '/' + request.resource.resource in ['/pods', '/endpoints', 'apps/replicasets',
          'apps/controllerrevisions', 'discovery.k8s.io/endpointslices'])
          && (request.operation == 'UPDATE' || (request.resource.resource != 'persistentvolumeclaims'
          && object.?metadata.?annotations[?'holdfast.dev/on-delete'].orValue('').matches('(?i)keep')))
  # A CREATE overwrites nothing, so a cluster restore need not wait for holdfast.
  - name: create.protect.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: "holdfast-system", path: /mutate/protect}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    reinvocationPolicy: Never
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["CREATE"]}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["holdfast-system"]}
    matchConditions:
      - name: a-create-not-under-keep
        expression: >-
          !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
          && !(request.resource.group + '/' + request.resource.resource in ['/pods', '/endpoints', 'apps/replicasets',
          'apps/controllerrevisions', 'discovery.k8s.io/endpointslices'])
          && request.resource.resource != 'persistentvolumeclaims'
          && !object.?metadata.?annotations[?'holdfast.dev/on-delete'].orValue('').matches('(?i)keep')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
webhooks:
  - name: protect.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: "holdfast-system", path: /validate/protect}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["CREATE","UPDATE","DELETE"]}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["holdfast-system"]}
    matchConditions:
      - name: a-change-or-a-create-that-may-have-a-copy
        expression: >-
          object != oldObject
          && !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
          && !(request.operation == 'DELETE' && request.userInfo.username == 'system:kube-controller-manager')
          && !(request.resource.group + '/' + request.resource.resource in ['/pods', '/endpoints', 'apps/replicasets',
          'apps/controllerrevisions', 'discovery.k8s.io/endpointslices'])
          && (request.operation != 'CREATE' || (request.resource.resource != 'persistentvolumeclaims'
          && (object.?metadata.?annotations[?'holdfast.dev/on-delete'].orValue('').matches('(?i)keep')
          || object.?metadata.?annotations[?'holdfast.dev/generated'].orValue('').matches('"(value|text|certificate)"[,}]'))))
