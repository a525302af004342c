{{- if ne (toString (.Values.copies).enabled) "false" }}
# The rights to save copies. Without them a delete only warns, and one under on-delete: keep is refused.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-copies
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-copies
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-copies}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
---
# A copy goes only to the namespace that it came from, and to a creator who may get the object.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-copies
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-copies
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-copies}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
