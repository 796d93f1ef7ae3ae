apiVersion: v1
kind: Service
metadata:
  name: adaptive-pg-mcp
spec:
  selector: { app.kubernetes.io/name: adaptive-pg-mcp }
  ports:
    - { name: https, port: 443, targetPort: https }
