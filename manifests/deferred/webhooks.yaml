# Rendered from manifests/chart/templates/deferred/webhooks.yaml by `make manifests`. Edit that file, not this one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast-deferred
  labels:
    app.kubernetes.io/name: holdfast
  annotations: {"admissions.enforcer/disabled":"true"}
webhooks:
  - name: deferred.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: holdfast, namespace: "holdfast-system", path: /validate/deferred}
    # In every namespace, excluded or not: a Secret that slipped through would be stored where many can read it.
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [holdfast.dev], apiVersions: ["*"], resources: [deferreds], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.spec != oldObject.spec
