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
# A generated name ends in a hash of the files, so that a change rolls the pods.
configMapGenerator:
  - name: config
    files: [server.yaml, access.yaml]
images:
  # Where you pushed the image.
  - name: adaptive-pg-mcp
    newName: adaptive-pg-mcp
    newTag: main
