{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  {{ include "holdfast.labels" .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  endpoints:
    - {port: ops}
{{- end }}
