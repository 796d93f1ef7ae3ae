// Starts a server with the official client, and prints the rows of one query.
//
//   query.mjs COMMAND [ARGUMENT...]
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args] = process.argv.slice(2);
const env = /** @type {Record<string, string>} */ (process.env);
const client = new Client({ name: "tests", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env }));
const result = await client.callTool({ name: "query_sql", arguments: { sql: "SELECT 42" } });
console.log(JSON.stringify(Object(result.structuredContent).rows));
await client.close();
