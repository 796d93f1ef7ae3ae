# The library of `make demo`, at http://127.0.0.1:8080/mcp with the token demo-token.
# Every password here is public.
name: adaptive-pg-mcp

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_DB: library
      POSTGRES_PASSWORD: demo-admin
    volumes:
      - ../library.sql:/docker-entrypoint-initdb.d/library.sql:ro
    healthcheck:
      # Over TCP, since the socket already answers while library.sql runs.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30

  server:
    build: ../..
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      LIBRARY_READ_DSN: postgres://library_read:demo-read@postgres/library
      LIBRARY_WRITE_DSN: postgres://library_write:demo-write@postgres/library
    volumes:
      - ./server.yaml:/etc/adaptive-pg-mcp/server.yaml:ro
      - ../access.yaml:/etc/adaptive-pg-mcp/access.yaml:ro
      - ../catalog:/etc/adaptive-pg-mcp/catalog:ro
    ports:
      - 127.0.0.1:8080:8080
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
