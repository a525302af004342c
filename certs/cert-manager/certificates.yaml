# Rendered from manifests/chart/templates/cert-manager.yaml by `make manifests`. Edit that file, not this one.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: holdfast-root
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
spec:
  isCA: true
  commonName: holdfast CA
  secretName: holdfast-root
  duration: 87600h
  # The injector replaces a CA with no overlap. With the same key, leaves stay valid under the renewed one.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: holdfast-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
spec:
  dnsNames: ["holdfast.holdfast-system.svc"]
  secretName: holdfast-tls
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {"kind":"Issuer","name":"holdfast"}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: holdfast-root
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
spec:
  ca: {secretName: holdfast-root}
