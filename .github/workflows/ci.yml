name: CI

on:
  pull_request:
  # publish.yml calls this for main and for tags.
  workflow_call:
  # Advisories appear without a commit.
  schedule:
    - cron: 17 5 * * 1

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/run
          - make test-matrix
          - make test-packages
          - make security
          - cargo package --locked --workspace --exclude adaptive-pg-fuzz
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: ${{ matrix.command }}

  # In a container, since the chroot needs root. buildah also mounts file systems, which needs the privileges.
  static:
    runs-on: ubuntu-24.04
    container: { image: "rust:1.95-bookworm", options: --init --privileged }
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make test-dist

  # The tests need Linux.
  build:
    strategy:
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo run --locked -- token

  compose:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: docker compose -f examples/compose/compose.yaml up --build --wait
      - run: >-
          curl --fail --retry 10 --retry-all-errors http://127.0.0.1:8080/mcp
          --header 'Authorization: Bearer demo-token'
          --json '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "overdue_loans"}}'
          | jq --exit-status '.result.content[0].text | fromjson | .rowCount == 3'
