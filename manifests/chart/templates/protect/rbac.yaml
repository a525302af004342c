apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, get, patch]}
  # The shipped configurations, which holdfast's own are made from.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [holdfast, holdfast-hold, holdfast-deferred, holdfast-reload, holdfast-protection]
    verbs: [get, list, watch]
  # Its own. A server-side apply that creates is authorized by name. Some clusters ask for delete to set an owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [hold-fast-labelled, holdfast-named, holdfast-returning, holdfast-workloads]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [holdfast-check-create, holdfast-check-update, holdfast-check-delete]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
rules:
  # The secret path waits until no replica of an earlier release runs.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
{{- if ne .Values.certificates.mode "cert-manager" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-ca-bundle
  labels:
    app.kubernetes.io/name: holdfast
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [holdfast, holdfast-hold, holdfast-deferred, holdfast-reload, holdfast-protection]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-ca-bundle
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-ca-bundle}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- if eq .Values.certificates.mode "self-issued" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
rules:
  # RBAC cannot limit create to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [holdfast-ca], verbs: [list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-ca}
subjects:
  - {kind: ServiceAccount, name: holdfast, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
