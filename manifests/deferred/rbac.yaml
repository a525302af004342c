# Rendered from manifests/chart/templates/deferred/rbac.yaml by `make manifests`. Edit that file, not this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-defer
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [holdfast.dev], resources: [deferreds], verbs: [get, list, watch]}
  - {apiGroups: [holdfast.dev], resources: [deferreds/status], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [holdfast-deferred], verbs: [get, impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-defer
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-defer}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: "holdfast-system"}
