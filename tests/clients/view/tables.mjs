// Values in the table, and on the clipboard.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inBoth } from "./browsers.mjs";
import { attempt, call, query } from "./server.mjs";

test("dates and numbers are readable, with the exact value at hand", async () => {
  const sql = `SELECT 10248 AS order_id, 1813 AS published, 1234567.890 AS total, -0.50 AS fee, date '2024-02-29' AS due,
    timestamptz '2024-02-29 23:30:05.25Z' AS paid_at, '' AS memo`;
  await inBoth(await query(sql), async (view) => {
    assert.deepEqual(await view.texts("td"), ["10248", "1813", "1,234,567.890", "-0.50", "29 Feb 2024", "1 Mar 2024, 00:30:05", "empty"]);
    assert.deepEqual(await view.attributes("td [title]", "title"), ["1234567.890", "2024-02-29", "2024-02-29T23:30:05.25Z"]);
    assert.match(await view.text("thead"), /Europe\/Berlin/);
    await view.picture("values");
    await view.press("Exact values");
    assert.deepEqual((await view.texts("td")).slice(2, 6), ["1234567.890", "-0.50", "2024-02-29", "2024-02-29T23:30:05.25Z"]);
  });
});

test("CSV has the exact values in the table's order, and no formula", async () => {
  const call = await query(`SELECT * FROM (VALUES (12345.60, '=1+1'), (-2, 'a, "b"'), (NULL, ''), (3, '-x')) t (n, "@text")`);
  await inBoth(call, async (view) => {
    await view.press("n");
    await view.press("Copy CSV");
    assert.match(await view.text("main"), /Copied\./);
    await view.page.focus("textarea");
    await view.page.keyboard.down("Control");
    await view.page.keyboard.press("v");
    await view.page.keyboard.up("Control");
    const pasted = await view.page.waitForFunction(() => document.querySelector("textarea")?.value, { polling: 10 });
    assert.equal(await pasted.jsonValue(), `n,'@text\n-2,"a, ""b"""\n3,'-x\n12345.60,'=1+1\n,""\n`);
  });
});

test("a result that was cut says so, and shows more rows on scrolling", async () => {
  await inBoth(await query("SELECT n, md5(n::text), repeat('long ', 50) AS body FROM generate_series(1, 2000) n"), async (view) => {
    assert.equal(await view.text("h1"), "1,000 rows, and more that were cut");
    await view.picture("cut");
    await view.press("n");
    await view.press("n");
    assert.equal((await view.column(1))[0], "1000");
    assert.match(await view.text("main"), /Only the rows that came are sorted/);
    await view.frame.evaluate(() => document.querySelector(".grid")?.scrollTo(0, 1e6));
    await view.frame.waitForFunction(() => document.querySelectorAll("tr").length > 150, { polling: 10 });
  });
});

test("names, values and errors that look like markup stay text", async () => {
  const markup = "<img src=x onerror=alert(1)>";
  const name = `"${markup}"`;
  const calls = [
    await call("migrate", { statements: [{ sql: `CREATE TABLE ${name} (${name} text PRIMARY KEY, n int)` }] }),
    await call("execute_sql", { sql: `INSERT INTO ${name} VALUES ($1, 1), (repeat($1, 9), 2) RETURNING *`, params: [markup] }),
    await call("execute_sql", { sql: `UPDATE ${name} SET ${name} = ${name} || '.'` }),
    await call("execute_ddl", { sql: `ALTER TABLE ${name} DROP ${name}`, dry_run: true, no_undo: true }),
    await attempt("query_sql", { sql: `SELECT '${markup}'::int` }),
    await query(`TABLE ${name}`),
    await query(`SELECT date '2024-01-01' + day AS day, t.* FROM ${name} t, generate_series(1, 2) day`),
  ];
  for (const made of calls) {
    await inBoth(made, async (view) => {
      for (const tab of ["", ...(await view.texts(".tabs button")).slice(1)]) {
        if (tab) await view.press(tab);
        assert.ok((await view.text("main")).includes(markup), `${JSON.stringify(made.input)} ${tab}`);
        assert.deepEqual(await view.texts("img"), []);
      }
    });
  }
});
