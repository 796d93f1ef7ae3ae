# The paths are those inside the container: compose.yaml mounts these files side by side.
version: 1
mode: standalone
listen: 0.0.0.0:8080
# The port is published on the host's loopback address only.
allow_plain_http: true
free_sql: read-write
limits: { rows: 1000, bytes: 40000, timeout: 30s, write_rows: 100 }
access: ./access.yaml
catalog: ./catalog
databases:
  library:
    description: A lending library's authors, books, members, loans and holds.
    logins:
      read: { dsn_env: LIBRARY_READ_DSN }
      write: { dsn_env: LIBRARY_WRITE_DSN }
