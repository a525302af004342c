{{/*
An upgrade with --reuse-values brings only the keys of the release before. So a template reads each newer key as
(.Values.parent).child, which is empty if the parent is missing, and has that key's default itself.
*/}}

{{/* For a configuration that ships with its webhooks. The injector would fight holdfast over one that it fills. */}}
{{- define "holdfast.webhookAnnotations" -}}
{{- $own := dict }}
{{- if eq .Values.certificates.mode "cert-manager" }}
{{- $_ := set $own "cert-manager.io/inject-ca-from" (printf "%s/holdfast" .Release.Namespace) }}
{{- end }}
{{- include "holdfast.annotationsWith" (list . $own) }}
{{- end -}}

{{/* It takes the root, and more annotations. Without ours, AKS edits each namespaceSelector, and Helm 4 then fails to upgrade. */}}
{{- define "holdfast.annotationsWith" -}}
{{- $all := set (last .) "admissions.enforcer/disabled" "true" }}
{{- range $key, $value := ((first .).Values.webhook).annotations }}
{{- $_ := set $all $key (toString $value) }}
{{- end -}}
annotations: {{ toJson $all }}
{{- end -}}

{{/* A term of a namespaceSelector. It takes the root, and then the namespaces to skip besides the excluded ones. */}}
{{- define "holdfast.skip" -}}
{{- $names := concat (rest .) (((first .).Values.webhook).excludeNamespaces | default list) | uniq -}}
{key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $names }}}
{{- end -}}

{{/* It takes the root, and the webhook's own default. */}}
{{- define "holdfast.timeout" -}}
timeoutSeconds: {{ ((first .).Values.webhook).timeoutSeconds | default (last .) }}
{{- end -}}

{{/* It takes the root, and then the operations. */}}
{{- define "holdfast.protectRules" -}}
{{- $operations := rest . -}}
rules:
{{- range ((first .).Values.webhook).rules | default (list (dict "apiGroups" (list "*") "resources" (list "*"))) }}
  - {apiGroups: {{ toJson .apiGroups }}, apiVersions: ["*"], resources: {{ toJson .resources }}, operations: {{ toJson $operations }}}
{{- end }}
{{- end -}}

{{- define "holdfast.webhookPort" }}{{ (.Values.ports).webhook | default 8443 | int }}{{ end -}}
{{- define "holdfast.opsPort" }}{{ (.Values.ports).ops | default 8080 | int }}{{ end -}}

{{/* It takes the labels that a user adds. Selectors and the uninstall steps rest on ours, so that one wins. */}}
{{- define "holdfast.labels" -}}
{{- $all := dict }}
{{- range $key, $value := . }}
{{- $_ := set $all $key (toString $value) }}
{{- end -}}
labels: {{ toJson (set $all "app.kubernetes.io/name" "holdfast") }}
{{- end -}}
