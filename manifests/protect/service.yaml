# Rendered from manifests/chart/templates/protect/service.yaml by `make manifests`. Edit that file, not this one.
apiVersion: v1
kind: Service
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: holdfast
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: ops, port: 8080, targetPort: ops}
