# What ships is public, and only checks. holdfast copies these entries into configurations of its own, which have a secret
# path and do the work; see docs/security.md. Until those are in force, as in an upgrade, the routes here do it.
# There is no caBundle on purpose. holdfast maintains it, and a re-apply must not fight over it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
  {{- include "holdfast.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: protect.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: {{ .Release.Namespace | quote }}, path: /mutate/protect}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    {{ include "holdfast.timeout" (list . 10) }}
    # A second call would see our own repair of managedFields, and mistake the writer.
    reinvocationPolicy: Never
    {{- include "holdfast.protectRules" (list . "CREATE" "UPDATE") | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {{ include "holdfast.skip" (list . .Release.Namespace) }}
    matchConditions:
      - name: not-teardown-or-garbage-collection
        expression: >-
          !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
      - name: not-a-kind-that-inherits-labels
        expression: >-
          !(request.resource.group + '/' + request.resource.resource in ['/pods', '/endpoints', 'apps/replicasets',
          'apps/controllerrevisions', 'discovery.k8s.io/endpointslices'])
      - name: not-a-new-claim
        expression: request.operation != 'CREATE' || request.resource.resource != 'persistentvolumeclaims'
      - name: an-update-or-a-create-under-keep
        expression: >-
          request.operation == 'UPDATE' ||
          (has(object.metadata.annotations) && 'holdfast.dev/on-delete' in object.metadata.annotations
          && object.metadata.annotations['holdfast.dev/on-delete'].matches('(?i)keep'))
      - name: something-changes
        expression: object != oldObject
  # A CREATE overwrites nothing, so a cluster restore need not wait for holdfast.
  - name: create.protect.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: {{ .Release.Namespace | quote }}, path: /mutate/protect}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    {{ include "holdfast.timeout" (list . 5) }}
    reinvocationPolicy: Never
    {{- include "holdfast.protectRules" (list . "CREATE") | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {{ include "holdfast.skip" (list . .Release.Namespace) }}
    matchConditions:
      - name: not-teardown-or-garbage-collection
        expression: >-
          !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
      - name: not-a-kind-that-inherits-labels
        expression: >-
          !(request.resource.group + '/' + request.resource.resource in ['/pods', '/endpoints', 'apps/replicasets',
          'apps/controllerrevisions', 'discovery.k8s.io/endpointslices'])
      - name: not-a-new-claim
        expression: request.resource.resource != 'persistentvolumeclaims'
      - name: not-under-keep
        expression: >-
          !(has(object.metadata.annotations) && 'holdfast.dev/on-delete' in object.metadata.annotations
          && object.metadata.annotations['holdfast.dev/on-delete'].matches('(?i)keep'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
  {{- include "holdfast.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: protect.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: {{ .Release.Namespace | quote }}, path: /validate/protect}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    {{ include "holdfast.timeout" (list . 10) }}
    {{- include "holdfast.protectRules" (list . "CREATE" "UPDATE" "DELETE") | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {{ include "holdfast.skip" (list . .Release.Namespace) }}
    matchConditions:
      - name: not-teardown-or-garbage-collection
        expression: >-
          !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
          && !(request.operation == 'DELETE' && request.userInfo.username == 'system:kube-controller-manager')
      - name: not-a-kind-that-inherits-labels
        expression: >-
          !(request.resource.group + '/' + request.resource.resource in ['/pods', '/endpoints', 'apps/replicasets',
          'apps/controllerrevisions', 'discovery.k8s.io/endpointslices'])
      - name: a-create-only-under-keep
        expression: >-
          request.operation != 'CREATE' || (request.resource.resource != 'persistentvolumeclaims'
          && (object.?metadata.?annotations[?'holdfast.dev/on-delete'].orValue('').matches('(?i)keep')
          || object.?metadata.?annotations[?'holdfast.dev/generated'].orValue('').matches('"(value|text|certificate)"[,}]')))
      - name: something-changes
        expression: request.operation == 'DELETE' || object != oldObject
