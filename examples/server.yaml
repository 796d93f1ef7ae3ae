# Serves the database of library.sql. `make demo` runs this file.
version: 1
mode: standalone
listen: 127.0.0.1:8080
free_sql: read-write
limits: { rows: 1000, bytes: 40000, timeout: 30s, write_rows: 100 }
access: ./access.yaml
catalog: ./catalog
undo: { folder: ./undo }
databases:
  library:
    description: A lending library's authors, books, members, loans and holds.
    logins:
      read: { dsn_env: LIBRARY_READ_DSN }
      write: { dsn_env: LIBRARY_WRITE_DSN }
