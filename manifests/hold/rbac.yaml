# Rendered from manifests/chart/templates/hold/rbac.yaml by `make manifests`. Edit that file, not this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-hold
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [secrets, configmaps, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  # A held Pod follows its workload's settings. Jobs are also for `requires: job/NAME`.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch]}
  # For `requires: service/NAME`.
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # To learn whether a Pod may create what it needs.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-hold
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-hold}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: "holdfast-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-hold
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [holdfast-timed-out, holdfast-passed-jobs], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-hold
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-hold}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: "holdfast-system"}
