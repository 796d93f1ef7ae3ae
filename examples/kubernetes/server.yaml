# The paths are those inside the pod: deployment.yaml projects these files into one folder.
version: 1
mode: standalone
listen: 0.0.0.0:8443
tls: { cert_file: ./tls/tls.crt, key_file: ./tls/tls.key }
free_sql: read
limits: { rows: 1000, bytes: 40000, timeout: 30s, write_rows: 100 }
access: ./access.yaml
catalog: ./catalog
audit: stderr
log: json
admin_listen: 0.0.0.0:9090
# With the pause before it, this stays within the 30 seconds that a pod gets.
shutdown_grace: 18s
databases:
  library:
    description: A lending library's authors, books, members, loans and holds.
    logins:
      read: { dsn_env: LIBRARY_READ_DSN }
      write: { dsn_env: LIBRARY_WRITE_DSN }
