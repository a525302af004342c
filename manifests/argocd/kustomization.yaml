# A component for Argo CD's own manifests. docs/argocd.md has the steps, and the Secret that it needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # The tests below need a `data`, which argocd-cm may lack.
  - target: {kind: ConfigMap, name: argocd-cm}
    patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {holdfast: placeholder}}'
  # If the build fails with "testing value ... failed", argocd-cm has one of these keys already, and argocd-cm.yaml
  # would replace it. Move your value to a patch of your own overlay, with holdfast's lines added to it.
  - target: {kind: ConfigMap, name: argocd-cm}
    patch: |-
      - {op: test, path: /data/resource.customizations.ignoreDifferences.all, value: null}
      - {op: test, path: /data/resource.customizations.health.holdfast.dev_Protection, value: null}
      - {op: test, path: /data/resource.customizations.health.holdfast.dev_Deferred, value: null}
      - {op: remove, path: /data/holdfast}
  - target: {kind: ConfigMap, name: argocd-cm}
    path: argocd-cm.yaml
  - target: {kind: Deployment, name: argocd-repo-server}
    path: repo-server.yaml
