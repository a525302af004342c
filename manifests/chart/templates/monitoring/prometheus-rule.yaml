{{- if (.Values.prometheusRule).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  {{ include "holdfast.labels" .Values.prometheusRule.labels }}
spec:
  {{- (.Files.Get "files/alerts.yaml" | replace "holdfast-system" .Release.Namespace | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
