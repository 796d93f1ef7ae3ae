// What the view says of a write, of its undo, and of a change of structure.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { inBoth } from "./browsers.mjs";
import { call, given, query } from "./server.mjs";

const idOf = (/** @type {import("./server.mjs").Call} */ write) => write.result.structuredContent.undo;
const listed = (/** @type {string[]} */ ...all) => all.map((sql) => ({ sql }));

test("a write shows its diff, and its undo says that it is one", async () => {
  const statements = listed(
    "UPDATE members SET fees_owed = 2.50 WHERE card_number = (SELECT max(card_number) FROM members)",
    "DELETE FROM members WHERE card_number = (SELECT min(card_number) FROM loans)",
  );
  const write = await call("execute_batch", { statements });
  await inBoth(write, async (view) => {
    assert.equal(await view.text("h1"), "Committed: 27 rows changed");
    assert.deepEqual(await view.texts("ins"), ["2.50"]);
    await view.picture("diff");
  });
  await inBoth(await call("undo", { id: idOf(write), dry_run: true }), async (view) => {
    assert.equal(await view.text("h1"), "Dry run of an undo: nothing was changed");
  });
  await inBoth(await call("undo", { id: idOf(write) }), async (view) => {
    assert.equal(await view.text("h1"), "Undone");
    assert.ok((await view.text("main")).includes(`Takes back ${idOf(write)}.`));
    await view.picture("undo");
  });
});

test("a write that matched no row says so, and nothing about its undo", async () => {
  await inBoth(await call("execute_sql", { sql: "DELETE FROM holds WHERE hold_id < 0" }), async (view) => {
    assert.equal(await view.text("h1"), "No row was changed");
    assert.doesNotMatch(await view.text("main"), /undone/);
    await view.picture("no-row");
  });
});

test("a bulk dry run gives the whole count", async () => {
  await inBoth(await call("execute_bulk", { table: "events", action: "delete", where: "true", dry_run: true }), async (view) => {
    assert.match(await view.text("h1"), /^Dry run.*20,000 rows/);
    assert.deepEqual(await view.texts("h2 .pill"), ["20,000 would be deleted"]);
    assert.match(await view.text("section"), /The diff has 100 of these rows/);
    await view.picture("bulk");
  });
});

test("so does the dry run of a bulk change's undo", async () => {
  const write = await call("execute_bulk", { table: "events", action: "delete", where: "id > 19400" });
  await inBoth(await call("undo", { id: idOf(write), dry_run: true }), async (view) => {
    assert.deepEqual(await view.texts("h2 .pill"), ["600 would be inserted"]);
  });
  await call("undo", { id: idOf(write) });
});

test("an undo that has stopped part of the way says so first", async () => {
  const write = await call("execute_bulk", { table: "events", action: "delete", where: "id <= 600" });
  await call("execute_ddl", { sql: "ALTER TABLE events ADD CHECK (id > 1)" });
  await inBoth(await call("undo", { id: idOf(write) }), async (view) => {
    assert.equal(await view.text("h1"), "Undo stopped early: only part is taken back");
    assert.match(await view.text("header + [role=alert]"), /repeat the call for the rest/);
    await view.picture("stopped");
  });
});

test("a changed word, an empty text and a trailing space show, also on a phone", async () => {
  const sql = "UPDATE employee SET notes = replace(notes, 'March', 'April'), name = 'Ada ', title = ''";
  await inBoth(await call("execute_sql", { sql }), async (view) => {
    assert.deepEqual(await view.texts("mark"), ["March", "April"]);
    assert.deepEqual((await view.texts("ins")).slice(0, 2), ["Ada␣", "empty"]);
    await view.picture("words", () => view.assertOnScreen("ins, ins mark"));
  });
});

test("only the step that blocks a table is marked, and what differs after the undo is a sentence", async () => {
  const statements = listed("CREATE TABLE team (id int PRIMARY KEY)", "ALTER TABLE employee DROP name");
  const migration = await call("migrate", { statements });
  await inBoth(migration, async (view) => {
    assert.equal(await view.text("h1"), "Committed: structure changed");
    const steps = await view.texts("ol li");
    assert.match(steps[0], /^CREATE TABLE team(?!.*blocks)/);
    assert.match(steps[1], /^ALTER TABLE employee.*public.employee: blocks reads and writes/);
  });
  await inBoth(await call("undo", { id: idOf(migration) }), async (view) => {
    assert.equal(await view.text("h1"), "Undone, with differences");
    assert.match(await view.text("ul.warning"), /^In public.employee, name differs: it comes last in its table\.$/);
    await view.picture("differs");
  });
});

test("a dry run of a migration shows the schema's diff and what would break", async () => {
  await query("SELECT joined_on FROM members WHERE card_number = 1002");
  const script = `CREATE INDEX ON loans (due_on);
ALTER TABLE members ALTER fees_owed TYPE numeric(8, 2);
ALTER TABLE members DROP joined_on;`;
  await inBoth(await call("migrate", { script, dry_run: true }), async (view) => {
    const [breaks, structure, steps] = await view.texts("section");
    assert.match(breaks, /^What would break.*SELECT joined_on.*does not exist/s);
    assert.match(structure, /create index.*due_on/s);
    assert.match(structure, /drop column.*joined_on/s);
    assert.match(steps, /CREATE INDEX ON loans \(due_on\);line 1.*public.loans: blocks writes/);
    assert.match(await view.text(".warning"), /Would destroy joined_on in 24 rows of public.members/);
    await view.picture("migration");
  });
});

test("an import names its file", async () => {
  writeFileSync(`${given.folder}/authors.csv`, "Name;Born\nLeo Tolstoy;1828\nGeorge Eliot;1819\n");
  await inBoth(await call("import", { file: "authors.csv", table: "authors" }), async (view) => {
    assert.equal(await view.text("h1"), "Imported 2 rows from authors.csv");
    assert.match(await view.text("tbody"), /Leo Tolstoy/);
    await view.picture("import");
  });
});
