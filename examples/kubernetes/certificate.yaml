apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: adaptive-pg-mcp
spec:
  secretName: tls
  dnsNames:
    - adaptive-pg-mcp.adaptive-pg-mcp.svc
    - adaptive-pg-mcp.adaptive-pg-mcp.svc.cluster.local
  privateKey: { algorithm: ECDSA, size: 256 }
  # An issuer of yours that the clients trust.
  issuerRef: { kind: ClusterIssuer, name: internal-ca }
