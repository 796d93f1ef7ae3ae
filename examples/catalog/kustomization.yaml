# Makes this folder a ConfigMap for examples/kubernetes. The server ignores this file.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions: { disableNameSuffixHash: true }
configMapGenerator:
  - name: catalog
    files: [tools.yaml, circulation.sql]
