apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      initContainers:
        - name: holdfast
          image: holdfast:0.2.0
          args: [render, --install-as-helm, /stand-in]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: holdfast, mountPath: /stand-in}
      volumes:
        - {name: holdfast, emptyDir: {}}
      containers:
        - name: argocd-repo-server
          env:
            # Until this Secret exists the new Pod does not start, and the old one goes on serving.
            - name: HOLDFAST_RENDER_KEY
              valueFrom:
                secretKeyRef: {name: holdfast-render, key: key}
          volumeMounts:
            # On the image's PATH this comes before /usr/local/bin, which has the real helm.
            - {name: holdfast, mountPath: /usr/local/sbin, readOnly: true}
