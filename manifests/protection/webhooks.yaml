# Rendered from manifests/chart/templates/protection/webhooks.yaml by `make manifests`. Edit that file, not this one.
# Checks a Protection as it is written. It changes nothing: it is a mutating webhook so that it refuses with a 403
# before the schema does with a 422, which a forcing deploy tool would answer by deleting the Protection.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast-protection
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
webhooks:
  - name: protection.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: "holdfast-system", path: /validate/protection}
    # A restore must not wait for holdfast. A mistake that slips through shows in the Protection's status.
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [holdfast.dev], apiVersions: ["*"], resources: [protections], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.?spec != oldObject.?spec
---
# Keeps Protections in force while replicas of an earlier release run. With no `webhooks` key, a re-apply leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast-assigned-create
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
---
# Keeps Protections in force while replicas of an earlier release run. With no `webhooks` key, a re-apply leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast-assigned-update
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
---
# Keeps Protections in force while replicas of an earlier release run. With no `webhooks` key, a re-apply leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdfast-reload-assigned
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
---
# Keeps Protections in force while replicas of an earlier release run. With no `webhooks` key, a re-apply leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast-assigned-update
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
---
# Keeps Protections in force while replicas of an earlier release run. With no `webhooks` key, a re-apply leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast-assigned-delete
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
