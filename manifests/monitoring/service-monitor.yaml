# Rendered from manifests/chart/templates/monitoring/service-monitor.yaml by `make manifests`. Edit that file, not this one.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels: {"app.kubernetes.io/name":"holdfast"}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  endpoints:
    - {port: ops}
