# Each target works alone: scripts/locate installs the programs that it lacks.

PG_VERSIONS = 14 15 16 17 18 19

# With one target folder, the two workspaces share the dependencies that they have in common.
lint test-seeds: export CARGO_TARGET_DIR ?= $(CURDIR)/target

.PHONY: test test-versions test-matrix test-timescaledb test-clients test-seeds demo bench fuzz check lint check-platforms

# The tests, on the installed Postgres or the one in PG_BIN.
test:
	scripts/test

# The tests that depend on the version of Postgres, on the oldest and the newest or those in VERSIONS.
test-versions: VERSIONS ?= $(firstword $(PG_VERSIONS)) $(lastword $(PG_VERSIONS))
test-versions:
	set -e; for version in $(VERSIONS); do \
		bin=$$(scripts/locate postgres $$version); \
		PG_BIN=$$bin scripts/test --test it --quiet -- $$(grep -v '^#' tests/by-version.txt); \
	done

# The tests that need a database, on each supported version.
test-matrix:
	set -e; for version in $(PG_VERSIONS); do \
		bin=$$(scripts/locate postgres $$version); \
		PG_BIN=$$bin scripts/test --test '*' --quiet; \
	done

# Writes and listings on a hypertable.
test-timescaledb:
	TIMESCALEDB_PG_BIN=$$(scripts/locate timescaledb) && export TIMESCALEDB_PG_BIN && \
		scripts/test --test it -- --ignored guards::timescaledb::

# The official MCP clients, the conformance suite, a real issuer, and the view in a browser.
test-clients:
	tests/clients/run clients::

# A few calls on a throwaway database, then a server for your own client.
demo:
	scripts/demo

# The static binary against its peers. ONLY picks sections: docs/performance.md.
bench:
	scripts/bench $(ONLY)

# Each fuzz target, or those in ONLY, for FUZZ_SECONDS (600).
fuzz:
	scripts/fuzz $(ONLY)

# Each fuzz target on its seeds alone, which needs no instrumented build. Naming a test gives the
# dependencies the features that `make test` has built them with.
test-seeds:
	cargo build --locked --workspace --bins --test it
	set -e; for target in $$(ls fuzz/seeds); do \
		"$$CARGO_TARGET_DIR/debug/$$target" fuzz/seeds/$$target/*; \
	done

check: lint test

# cargo fmt misses the tools' files, since a macro declares them.
lint:
	rustfmt --check --edition 2024 src/tools/*/*.rs
	set -e; for workspace in . benches/wire; do (cd $$workspace; \
		cargo fmt --all --check; \
		cargo clippy --locked --workspace --all-targets -- -D warnings); \
	done
	shellcheck=$$(scripts/locate shellcheck) && "$$shellcheck" .ci/run scripts/* tests/clients/install tests/clients/run

# Type-checks the server for Windows and macOS.
check-platforms:
	scripts/check-platforms

.PHONY: dist test-packages test-dist test-deployment security audit secrets

# This machine's release and its packages, in dist/.
dist:
	scripts/dist
	python3 packaging/packages.py wrap dist
	python3 packaging/packages.py registry dist
	cd dist && shasum -a 256 ./*.tgz ./*.whl ./*.mcpb server.json >>SHA256SUMS

# Each package under its validator and the official client, outside the checkout.
test-packages: dist
	tests/clients/run packages::

# The static binary in an empty chroot, and in the image. Needs root.
test-dist: dist
	BUILDAH=$$(scripts/locate-buildah) && export BUILDAH && scripts/test --test it -- --ignored dist::

# What can be checked of the workflows and the container examples without an engine.
test-deployment:
	actionlint=$$(scripts/locate conda actionlint) && shellcheck=$$(scripts/locate shellcheck) && \
		"$$actionlint" -shellcheck "$$shellcheck" .github/workflows/*
	KUBECTL=$$(scripts/locate conda kubectl kubernetes-client) && \
		DOCKER_COMPOSE=$$(scripts/locate conda docker-compose) && export KUBECTL DOCKER_COMPOSE && \
		scripts/test --test it -- --ignored deployment::

security: secrets audit

secrets:
	scripts/secrets

# Fetches the RustSec advisory database.
audit:
	audit=$$(scripts/locate conda cargo-audit) && "$$audit" audit --deny warnings
