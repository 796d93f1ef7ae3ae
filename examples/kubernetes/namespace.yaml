apiVersion: v1
kind: Namespace
metadata:
  name: adaptive-pg-mcp
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
