# docs/deployment.md lists what to change before `kubectl apply -k`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: adaptive-pg-mcp
resources:
  - namespace.yaml
  - certificate.yaml
  - deployment.yaml
  - service.yaml
  - ../catalog
# The name stays the same, so that a change reaches the running pods, which reload.
generatorOptions: { disableNameSuffixHash: true }
configMapGenerator:
  - name: config
    files: [server.yaml, access.yaml]
images:
  # Where you pushed the image.
  - name: adaptive-pg-mcp
    newName: adaptive-pg-mcp
    newTag: main
