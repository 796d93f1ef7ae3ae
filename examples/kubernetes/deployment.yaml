apiVersion: apps/v1
kind: Deployment
metadata:
  name: adaptive-pg-mcp
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: adaptive-pg-mcp }
  template:
    metadata:
      labels: { app.kubernetes.io/name: adaptive-pg-mcp }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: adaptive-pg-mcp
          envFrom:
            # LIBRARY_READ_DSN and LIBRARY_WRITE_DSN. You make this Secret.
            - secretRef: { name: connection-strings }
          ports:
            - { name: https, containerPort: 8443 }
            - { name: admin, containerPort: 9090 }
          # The ports open once the start checks have passed.
          startupProbe: { httpGet: { port: admin, path: /healthz }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { port: admin, path: /healthz } }
          # This one asks Postgres.
          readinessProbe: { httpGet: { port: admin, path: /readyz }, timeoutSeconds: 5 }
          lifecycle:
            # Serves on until the Service has stopped sending requests.
            preStop: { sleep: { seconds: 5 } }
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { memory: 256Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # No subPath: a changed file or a renewed certificate would never arrive.
            - { name: config, mountPath: /etc/adaptive-pg-mcp, readOnly: true }
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: config }
              # One of these for each folder of the catalog.
              - configMap:
                  name: catalog
                  items:
                    - { key: tools.yaml, path: catalog/tools.yaml }
                    - { key: circulation.sql, path: catalog/circulation.sql }
              - secret:
                  name: tls
                  items:
                    - { key: tls.crt, path: tls/tls.crt }
                    - { key: tls.key, path: tls/tls.key }
