# Checks a Protection as it is written. It changes nothing: it is a mutating webhook so that it refuses with a 403
# before the schema does with a 422, which a forcing deploy tool would answer by deleting the Protection.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast-protection
  labels:
    app.kubernetes.io/name: holdfast
  {{- include "holdfast.webhookAnnotations" . | nindent 2 }}
webhooks:
  - name: protection.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: {{ .Release.Namespace | quote }}, path: /validate/protection}
    # A restore must not wait for holdfast. A mistake that slips through shows in the Protection's status.
    failurePolicy: Ignore
    sideEffects: None
    {{ include "holdfast.timeout" (list . 5) }}
    rules:
      - {apiGroups: [holdfast.dev], apiVersions: ["*"], resources: [protections], operations: [CREATE, UPDATE]}
    {{- if (.Values.webhook).excludeNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {{ include "holdfast.skip" (list .) }}
    {{- end }}
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.?spec != oldObject.?spec
{{- range list "Mutating assigned-create" "Mutating assigned-update" "Validating assigned-update" "Validating assigned-delete" "Mutating reload-assigned" }}
---
# Keeps Protections in force while replicas of an earlier release run. With no `webhooks` key, a re-apply leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ first (splitList " " .) }}WebhookConfiguration
metadata:
  name: holdfast-{{ last (splitList " " .) }}
  labels:
    app.kubernetes.io/name: holdfast
  {{- include "holdfast.annotationsWith" (list $ dict) | nindent 2 }}
{{- end }}
