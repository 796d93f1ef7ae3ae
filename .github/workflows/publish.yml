# The image for each push to main, and the image, binaries and packages for a tag vX.Y.Z.
name: Publish

on:
  push:
    branches: [main]
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - name: The tag is the version in Cargo.toml
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  image:
    if: vars.REGISTRY != ''
    needs: [ci, version]
    runs-on: ubuntu-24.04
    permissions: { contents: read, packages: write }
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4
      - uses: docker/login-action@v4
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ vars.REGISTRY_USER == '' && github.token || secrets.REGISTRY_PASSWORD }}
      - id: names
        uses: docker/metadata-action@v6
        with:
          images: ${{ vars.REGISTRY }}/${{ github.repository }}
          flavor: latest=false
          tags: |
            type=semver,pattern={{version}}
            type=ref,event=branch
            type=sha,enable=${{ github.ref_type == 'branch' }}
      - uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ steps.names.outputs.tags }}
          labels: ${{ steps.names.outputs.labels }}
          sbom: true
          provenance: mode=max
          push: true

  binaries:
    if: github.ref_type == 'tag'
    needs: [ci, version]
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025, windows-11-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: scripts/dist
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - run: python packaging/packages.py wrap dist
      # Every runner makes the npm launcher, and one copy is enough.
      - if: matrix.runner != 'ubuntu-24.04'
        run: rm "dist/adaptive-pg-mcp-${GITHUB_REF_NAME#v}.tgz"
      - run: cd dist/*/ && ./adaptive-pg-mcp -version
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.runner }}
          path: |
            dist/*.tar.gz
            dist/*.zip
            dist/*.spdx.json
            dist/*.tgz
            dist/*.whl
            dist/*.mcpb

  release:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions: { contents: write, id-token: write, attestations: write }
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v8
        with: { pattern: binary-*, merge-multiple: true, path: dist }
      - run: python3 packaging/packages.py registry dist
      - run: cd dist && sha256sum adaptive?pg?mcp-* server.json >SHA256SUMS
      - uses: actions/attest@v4
        with: { subject-checksums: dist/SHA256SUMS }
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes 'See CHANGELOG.md.' dist/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
