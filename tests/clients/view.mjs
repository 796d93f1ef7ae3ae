// Shows results of the real server in Chromium, under the official AppBridge. The database is
// examples/library.sql. With SCREENSHOTS set to a folder, it leaves a picture of each there.
//
//   view.mjs COMMAND [ARGUMENT...]
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";

const MARKUP = "<img src=x onerror=alert(1)>";
const [command, ...args] = process.argv.slice(2);
const env = /** @type {Record<string, string>} */ (process.env);
const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } };
const client = new Client({ name: "tests", version: "1" }, { capabilities: { extensions } });
await client.connect(new StdioClientTransport({ command, args, env, stderr: "ignore" }));
const { tools } = await client.listTools();
const uri = Object(tools.find((tool) => tool.name === "query_sql")?._meta).ui.resourceUri;
const html = Object((await client.readResource({ uri })).contents[0]).text;

const entryPoints = [fileURLToPath(new URL("host.mjs", import.meta.url))];
const host = buildSync({ entryPoints, bundle: true, write: false }).outputFiles[0].text;
const browser = await chromium.launch({ executablePath: env.CHROMIUM });
const page = await browser.newPage({ viewport: { width: 720, height: 700 }, deviceScaleFactor: 1.5, offline: true });
/** @type {unknown[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error)).on("request", (request) => faults.push(request.url()));
await page.addScriptTag({ content: host });
const view = page.frameLocator("iframe");
const press = (/** @type {string} */ name) => view.getByRole("button", { name: RegExp(`^${name}\\b`) }).press("Enter");
const column = (/** @type {number} */ at) => view.locator(`tbody td:nth-child(${at})`).allTextContents();

await show("query_sql", { sql: "SELECT * FROM (VALUES ('b', 19.90), ('a', NULL), ('c', 100), ('d', -3)) t (name, total)" });
await press("total");
assert.deepEqual(await column(2), ["-3", "19.90", "100", "NULL"]);
await press("total");
assert.deepEqual(await column(1), ["c", "b", "d", "a"]);

await show("query_sql", { sql: "SELECT book_id, title, genre, published FROM books" });
await picture("table");
await show("aggregate", { table: "books", function: "count", group_by: ["genre"] });
await press("Bars");
assert.ok((await view.locator(".label").allTextContents()).includes("novel"));
await picture("bars");
await show("query_sql", { sql: "SELECT n AS id, date '2026-01-01' + n AS day, round((900 + 300 * sin(n / 5.0) + 9 * n)::numeric, 2) AS sales FROM generate_series(0, 59) n" });
await press("Line");
assert.equal(await view.locator("svg").getAttribute("aria-label"), "sales by day");
await picture("line");

await show("query_sql", { sql: "SELECT n, md5(n::text), repeat('long ', 50) AS body FROM generate_series(1, 2000) n" });
assert.match(await view.locator("h1").innerText(), /1,000 rows, and more that were cut/);
await picture("cut");
await press("n");
await press("n");
assert.equal((await column(1))[0], "1000");
await view.getByRole("region").press("End");
await view.locator("tbody tr").nth(150).waitFor();

const statements = ["UPDATE members SET fees_owed = 2.50 WHERE card_number = (SELECT max(card_number) FROM members)",
  "DELETE FROM members WHERE card_number = (SELECT min(card_number) FROM loans)"].map((sql) => ({ sql }));
const { undo } = await show("execute_batch", { statements });
assert.deepEqual(await view.locator("ins").allTextContents(), ["2.50"]);
await picture("diff");
await show("undo", { id: undo });
assert.ok((await view.locator("main").innerText()).includes(`Takes back ${undo}.`));
await picture("undo");
const migration = ["ALTER TABLE books ADD shelf text", "CREATE INDEX ON loans (due_on)", "ALTER TABLE members DROP joined_on"];
await show("migrate", { statements: migration.map((sql) => ({ sql })), dry_run: true });
assert.match(await view.locator("li").nth(1).innerText(), /CREATE INDEX[^]*public.loans: blocks writes/);
await picture("steps");
await show("export", { sql: "TABLE loans", format: "csv" });
assert.match(await view.locator("h1").innerText(), /Exported \d+ rows/);
await picture("export");
await show("query_sql", { sql: "TABLE book" });
await picture("error");

const name = `"${MARKUP}"`;
await asText("migrate", { statements: [{ sql: `CREATE TABLE ${name} (${name} text PRIMARY KEY, ${name.replace(">", ">2")} int)` }] });
await asText("execute_sql", { sql: `INSERT INTO ${name} VALUES ($1, 1), (repeat($1, 9), 2) RETURNING *`, params: [MARKUP] });
await asText("execute_sql", { sql: `UPDATE ${name} SET ${name} = ${name} || '.'` });
await asText("query_sql", { sql: `TABLE ${name}` }, "Bars", "Line");
await asText("execute_ddl", { sql: `ALTER TABLE ${name} DROP ${name}` });
await asText("query_sql", { sql: `SELECT '${MARKUP}'::int` });

assert.deepEqual(faults, []);
await Promise.all([browser.close(), client.close()]);

/**
 * @param {string} name
 * @param {Record<string, unknown>} input
 */
async function show(name, input) {
  const result = await client.callTool({ name, arguments: input });
  await page.evaluate((call) => Object(window).show(call), { html, input, result });
  await view.locator("h1, [role=alert]").waitFor();
  return Object(result.structuredContent);
}

/**
 * @param {string} name
 * @param {Record<string, unknown>} input
 * @param {string[]} tabs
 */
async function asText(name, input, ...tabs) {
  await show(name, input);
  for (const tab of ["", ...tabs]) {
    if (tab) await press(tab);
    assert.ok((await view.locator("main").textContent())?.includes(MARKUP), `${name} ${tab}`);
    assert.equal(await view.locator("img").count(), 0);
  }
}

/**
 * In both themes, and at a phone's width, where the page itself must not scroll sideways.
 * @param {string} name
 */
async function picture(name) {
  for (const [theme, width] of /** @type {const} */ ([["dark", 360], ["dark", 720], ["light", 720]])) {
    await page.setViewportSize({ width, height: 700 });
    await page.evaluate((theme) => Object(window).bridge.setHostContext({ theme }), theme);
    await view.locator(`html[style*=${theme}]`).waitFor();
    assert.ok(await view.locator("html").evaluate((root) => root.scrollWidth <= root.clientWidth), name);
    if (env.SCREENSHOTS) {
      await page.waitForTimeout(100);
      await page.locator("iframe").screenshot({ path: `${env.SCREENSHOTS}/${name}-${theme}-${width}.png` });
    }
  }
}
