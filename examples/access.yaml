# These tokens are public. Make your own with `adaptive-pg-mcp token`.
version: 1
callers:
  # The token is demo-token.
  - name: demo
    token_sha256: "7c43ef5ae21d43ce2743f770c68e24def1a43ee2f416d2438410c8af7af2ff2c"
    databases: [library]
    tools:
      - list_databases
      - list_schemas
      - list_tables
      - describe_table
      - describe_function
      - search_schema
      - join_path
      - read_rows
      - aggregate
      - query_sql
      - explain
      - health
      - insert_rows
      - update_rows
      - delete_rows
      - execute_sql
      - execute_batch
      - execute_ddl
      - migrate
      - maintain
      - undo
      - list_writes
      - overdue_loans
      - expire_holds

  # The token is front-desk-token. It has no free SQL, and its table tools see three tables.
  - name: front_desk
    token_sha256: "4041b16b35e6017fd6730601da4767cb77320f501eec6fc573dddddb52a7298e"
    databases: [library]
    tools: [list_tables, describe_table, read_rows, overdue_loans, expire_holds]
    tables: [public.authors, public.books, public.holds]
