// The real server, whose results the tests show.
import assert from "node:assert/strict";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** @typedef {{input: Record<string, unknown>, result: any}} Call */

/** @type {{program: string, dsn: string, folder: string, types: [string, string[]][], export: unknown}} */
export const given = JSON.parse(process.argv[2]);

/** @param {string[]} flags */
export async function serve(...flags) {
  const { program, dsn, folder } = given;
  const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } };
  const client = new Client({ name: "tests", version: "1" }, { capabilities: { extensions } });
  const args = ["serve", "-dsn", dsn, "-ddl", "-allow-superuser", "-bytes", "1000000", "-bulk-rows", "100000", "-warn-within", "30s"];
  args.push("-exports", folder, "-imports", folder, "-undo", `${folder}/undo`, ...flags);
  await client.connect(new StdioClientTransport({ command: program, args, stderr: "ignore" }));
  return client;
}

export const client = await serve();

export async function pageOfView() {
  const { tools } = await client.listTools();
  const uri = Object(tools.find((tool) => tool.name === "query_sql")?._meta).ui.resourceUri;
  return Object((await client.readResource({ uri })).contents[0]).text;
}

/**
 * @param {string} name
 * @param {Record<string, unknown>} input
 * @returns {Promise<Call>}
 */
export async function attempt(name, input, through = client) {
  return { input, result: await through.callTool({ name, arguments: input }) };
}

/** @type {typeof attempt} */
export async function call(name, input, through) {
  const made = await attempt(name, input, through);
  assert.ok(!made.result.isError, made.result.content[0].text);
  return made;
}

/** @param {string} sql */
export function query(sql) {
  return call("query_sql", { sql });
}
