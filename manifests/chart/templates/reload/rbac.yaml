{{- if (.Values.reload).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-reload
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [secrets, configmaps, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-reload
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-reload}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-reload
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [holdfast-reload-key], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-reload
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-reload}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
