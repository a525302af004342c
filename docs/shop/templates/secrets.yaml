apiVersion: v1
kind: Secret
metadata:
  name: database
data:
  password: {{ .Values.password | default (randAlphaNum 16) | b64enc }}
---
apiVersion: v1
kind: Secret
metadata:
  name: license
data:
  # Somebody fills this in later.
  key: {{ .Values.license | default "" | b64enc | quote }}
