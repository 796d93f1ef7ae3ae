"""Drives the server with the official Python client, once in each era of the protocol.

client.py stdio COMMAND [ARGUMENT...]
client.py http URL TOKEN
"""

import os
import ssl
import sys
from contextlib import AsyncExitStack

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client import ClientRequestContext
from mcp.client.streamable_http import streamable_http_client

TIMEOUT_SECONDS = 60
RUNS = [("auto", "2026-07-28"), ("legacy", "2025-11-25")]
INSERT = "INSERT INTO visits VALUES ($1)"


async def check(mode: str, revision: str, kind: str, target: str, rest: list[str]) -> None:
    answers = [True, False]

    async def approve(
        context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        assert INSERT in params.message
        return types.ElicitResult(action="accept", content={"approve": answers.pop()})

    async with AsyncExitStack() as stack:
        stack.enter_context(anyio.fail_after(TIMEOUT_SECONDS))
        if kind == "stdio":
            # Without `env` the child would get only a handful of variables.
            child = StdioServerParameters(command=target, args=rest, env=dict(os.environ))
            client = Client(child, mode=mode, elicitation_callback=approve)
        else:
            http = httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {rest[0]}"},
                timeout=TIMEOUT_SECONDS,
                trust_env=False,
                # The default context trusts SSL_CERT_FILE.
                verify=ssl.create_default_context(),
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(target, http_client=http)
            client = Client(transport, mode=mode, elicitation_callback=approve)
        await stack.enter_async_context(client)
        assert client.protocol_version == revision
        assert "query_sql" in [tool.name for tool in (await client.list_tools()).tools]

        read = await client.call_tool("query_sql", {"database": "db", "sql": "SELECT 42, 'é'"})
        assert read.structured_content and read.structured_content["rows"] == [[42, "é"]], read

        insert = {"database": "db", "sql": INSERT, "params": [f"python {revision}"]}
        for is_declined in [True, False]:
            write = await client.call_tool("execute_sql", insert)
            assert write.is_error == is_declined, write
        assert not answers


if __name__ == "__main__":
    for mode, revision in RUNS:
        anyio.run(check, mode, revision, sys.argv[1], sys.argv[2], sys.argv[3:])
