# Checks that fail by design, as SCENARIO:CHECK. Every other check in these
# scenarios must pass, and a listed check that starts to pass is an error too.
server:
  # Needs the fixture tool test_missing_capability.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  # Needs the fixture tool test_missing_capability.
  - server-stateless:sep-2575-missing-capability-http-400
  # Needs the fixture tool test_streaming_elicitation.
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  # Needs the fixture tool test_logging_tool.
  - server-stateless:sep-2575-server-no-log-without-loglevel
  # The server has no prompts.
  - caching:sep-2549-prompts-list-caching-hints
  # The server has no resources.
  - caching:sep-2549-resources-list-caching-hints
  # The server has no resource templates.
  - caching:sep-2549-resources-templates-list-caching-hints
  # Wants a localhost Origin accepted; the server refuses any that is not in allowed_origins.
  - dns-rebinding-protection:localhost-host-valid-accepted
  # Needs a fixture tool that changes the list of tools. Here only a reload does.
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription
