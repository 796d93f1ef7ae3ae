// Shows results of the real server in the view, in Chromium and Firefox. The database is
// examples/library.sql and setup.sql. The tests run one after another, and share one start of each browser.
//
//   all.mjs '{"program": …, "dsn": …, "folder": …, "types": …, "export": …}'
import assert from "node:assert/strict";
import { test } from "node:test";

import "./sorting.mjs";
import "./tables.mjs";
import "./charts.mjs";
import "./writes.mjs";
import "./reports.mjs";
import { closeBrowsers } from "./browsers.mjs";
import { client } from "./server.mjs";

test("no script of the page has failed or used the network", async () => {
  const [faults] = await Promise.all([closeBrowsers(), client.close()]);
  assert.deepEqual(faults, []);
});
