version: 1
callers:
  - name: librarian
    # No token has this hash. Put in the one that `adaptive-pg-mcp token` prints.
    token_sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    databases: [library]
    tools: [search_schema, describe_table, read_rows, query_sql, overdue_loans, expire_holds]
