// Results that are neither plain rows nor a write.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inBoth } from "./browsers.mjs";
import { attempt, call, given, query, serve } from "./server.mjs";

test("a health report marks each severity, and its advice is on the screen", async () => {
  await inBoth(await call("health", { checks: ["security", "slow_statements"] }), async (view) => {
    assert.match(await view.text("h1"), /^Health: \d+ (critical|warning)/);
    assert.match(await view.text("li .pill:is(.deleted, .updated)"), /critical|warning/);
    await view.picture("health", () => view.assertOnScreen("li p.quiet"));
  });
});

test("a plan is text in a fixed font", async () => {
  const sql = "SELECT title, count(*) FROM books JOIN loans USING (book_id) GROUP BY 1 ORDER BY 2";
  await inBoth(await call("explain", { sql }), async (view) => {
    assert.equal(await view.text("h1"), "Plan");
    assert.match(await view.text("pre"), /^Sort.*\n +-> /s);
    assert.match(await view.frame.$eval("pre", (plan) => getComputedStyle(plan).fontFamily), /monospace/);
    await view.picture("plan");
  });
});

test("an export shows its path, or over HTTP its link", async () => {
  await inBoth(await call("export", { sql: "TABLE loans", format: "csv", name: "loans" }), async (view) => {
    assert.match(await view.text("h1"), /^Exported \d+ rows/);
    assert.match(await view.text("code"), /loans\.csv$/);
  });
  const { url } = JSON.parse(Object(given.export).content[0].text);
  await inBoth({ input: {}, result: given.export }, async (view) => {
    await view.picture("export");
    await view.press(url);
    await view.page.waitForFunction((url) => Object(window).host.opened.includes(url), { polling: 10 }, url);
  });
});

test("a job that still runs is not taken for a result", async (context) => {
  const impatient = await serve("-answer-within", "200ms");
  context.after(() => impatient.close());
  const running = await call("export", { sql: "SELECT pg_sleep(60)::text" }, impatient);
  await attempt("job", { id: running.result.structuredContent.job, cancel: true }, impatient);
  await inBoth(running, async (view) => {
    assert.equal(await view.text("h1"), "Still running");
    assert.ok((await view.text("main")).includes(running.result.structuredContent.progress));
    await view.picture("job");
  });
});

test("a warning stands above the answer that it is about", async () => {
  await inBoth(await query("SELECT sum(fees_owed) FROM members JOIN loans USING (card_number)"), async (view) => {
    assert.match(await view.text("header + [role=alert]"), /^Warning: sum\(members.fees_owed\) counts a row/);
    await view.picture("warning");
  });
});

test("maintenance shows its commands, and an error its text", async () => {
  await inBoth(await call("maintain", { action: "analyze", table: "loans" }), async (view) => {
    assert.equal(await view.text("h1"), "Ran 1 command");
    await view.picture("maintain");
  });
  await inBoth(await attempt("query_sql", { sql: "TABLE book" }), async (view) => {
    assert.match(await view.text("[role=alert]"), /"book" does not exist/);
    await view.picture("error");
  });
});
