{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdfast-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  {{ include "holdfast.labels" (.Values.dashboard.labels | default (dict "grafana_dashboard" "1")) }}
data:
  holdfast.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
