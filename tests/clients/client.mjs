// Drives the server with both official TypeScript clients, in each era that they speak.
//
//   client.mjs stdio COMMAND [ARGUMENT...]
//   client.mjs http URL TOKEN
import assert from "node:assert/strict";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as SdkClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as SdkStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as SdkHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const INSERT = "INSERT INTO visits VALUES ($1)";
const info = { name: "tests", version: "1" };
const capabilities = { elicitation: { form: {} } };

const [kind, target, ...rest] = process.argv.slice(2);
// Without `env` the child would get only a handful of variables.
const env = /** @type {Record<string, string>} */ (process.env);
const child = { command: target, args: rest, env };
const http = { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } };

/** What the person says to the next questions. @type {boolean[]} */
const answers = [];

for (const mode of /** @type {const} */ (["auto", "legacy"])) {
  const client = new Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", approve);
  await client.connect(
    kind === "stdio"
      ? new StdioClientTransport(child)
      : new StreamableHTTPClientTransport(new URL(target), http),
  );
  await check(client, `client ${client.getNegotiatedProtocolVersion()}`);
}

const sdk = new SdkClient(info, { capabilities });
sdk.setRequestHandler(ElicitRequestSchema, approve);
await sdk.connect(kind === "stdio" ? new SdkStdio(child) : new SdkHttp(new URL(target), http));
await check(sdk, "sdk");

/**
 * @param {Client | SdkClient} client
 * @param {string} name What its approved write inserts.
 */
async function check(client, name) {
  // Faults that the library survives, such as a malformed message, still count.
  /** @type {Error[]} */
  const faults = [];
  client.onerror = (error) => faults.push(error);
  /** @type {(tool: string, sql: string, ...params: string[]) => Promise<Record<string, unknown>>} */
  const call = (tool, sql, ...params) =>
    client.callTool({ name: tool, arguments: { database: "db", sql, params } });

  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === "query_sql"));
  const read = await call("query_sql", "SELECT 42, 'é'");
  assert.deepEqual(Object(read.structuredContent).rows, [[42, "é"]]);

  for (const isApproved of [false, true]) {
    answers.push(isApproved);
    const write = await call("execute_sql", INSERT, name);
    assert.deepEqual([write.isError, answers], [!isApproved, []], JSON.stringify(write));
  }
  assert.deepEqual(faults, []);
  await client.close();
}

/** @param {{params: {message: string}}} question */
function approve({ params }) {
  assert.ok(params.message.includes(INSERT));
  return { action: /** @type {const} */ ("accept"), content: { approve: answers.pop() === true } };
}
