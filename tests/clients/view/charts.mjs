// What is drawn, and what is not.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inBoth } from "./browsers.mjs";
import { call, query } from "./server.mjs";

const BY_COUNTRY = "SELECT date_trunc('month', sold_at) AS month, country, sum(amount) AS revenue FROM sales GROUP BY 1, 2 ORDER BY 1, 2";

test("month, country and revenue make a line for each country, with a legend", async () => {
  await inBoth(await query(BY_COUNTRY), async (view) => {
    await view.picture("table");
    await view.press("Line");
    assert.deepEqual(await view.texts(".legend button"), ["Brazil", "France", "Germany"]);
    assert.deepEqual((await view.attributes("path", "d")).map((path) => path.split("L").length), [18, 18, 18]);
    await view.picture("lines");
    await view.press("Bars");
    assert.equal((await view.texts("rect")).length, 54);
    await view.picture("upright-bars");
    await view.press("France");
    assert.equal((await view.texts("rect")).length, 18);
  });
});

test("values show on focus and on hover, and Berlin's January is January", async () => {
  await inBoth(await query(BY_COUNTRY), async (view) => {
    await view.press("Line");
    assert.equal((await view.texts(".place"))[0], "Jan 2024");
    await view.frame.focus(".plot");
    assert.match(await view.text(".reading .readout"), /^Jan 2024Brazil\d,\d{3}\.\d\dFrance.*Germany/);
    await view.page.keyboard.press("ArrowRight");
    assert.match(await view.text(".reading .readout"), /^Feb 2024/);
    await view.picture("readout", () => view.frame.focus(".plot"));
    await view.frame.waitForFunction(() => Math.abs(innerHeight - document.body.offsetHeight) < 2, { polling: 10 });
    // A browser may aim the pointer by the layout that it last painted, so this moves until the readout follows.
    for (let y = 100; !(await view.text(".reading .readout")).startsWith("Jun 2025"); y++) {
      assert.ok(y < 250, "the readout does not follow the pointer");
      await view.page.mouse.move(700, y);
    }
    await view.page.mouse.move(750, 0);
  });
});

test("a zone that is a fixed offset counts too", async () => {
  const sql = "SELECT date_trunc('month', sold_at) AS month, sum(amount) FROM sales GROUP BY 1";
  await inBoth(await call("query_sql", { sql, settings: { timezone: "<+05:30>-05:30" } }), async (view) => {
    await view.press("Line");
    assert.equal((await view.texts(".place"))[0], "Jan 2024");
  });
});

test("a null and a missing month are gaps", async () => {
  const sql = "SELECT make_date(2024, n, 1) AS month, nullif(n, 3) * 100 AS revenue FROM generate_series(1, 9) n WHERE n <> 7";
  await inBoth(await query(sql), async (view) => {
    await view.press("Line");
    const [path] = await view.attributes("path", "d");
    assert.deepEqual(path.split("M").slice(1).map((run) => run.split("L").length), [2, 3, 2]);
    await view.picture("gaps");
  });
});

const YEAR = "extract(year FROM sold_at) AS year";
for (const [name, sql, title, first, points] of /** @type {const} */ ([
  ["months as text run forwards", "SELECT to_char(sold_at, 'YYYY-MM') AS month, sum(amount) AS revenue FROM sales GROUP BY 1 ORDER BY 1 DESC", "revenue by month", "Jan 2024", 18],
  ["named months do too", "SELECT to_char(sold_at, 'Month YYYY') AS month, sum(amount) AS revenue FROM sales GROUP BY 1 ORDER BY 1", "revenue by month", "Jan 2024", 18],
  ["quarters are named", "SELECT date_trunc('quarter', sold_at)::date AS quarter, sum(amount) AS revenue FROM sales GROUP BY 1", "revenue by quarter", "Q1 2024", 6],
  ["a year is no measure", `SELECT sum(amount) AS revenue, ${YEAR} FROM sales GROUP BY 2`, "revenue by year", "2024", 2],
  ["nor is an hour", "SELECT n * n AS visits, n AS hour FROM generate_series(23, 0, -1) n", "visits by hour", "0", 24],
  ["a year and a month are one axis", `SELECT ${YEAR}, extract(month FROM sold_at) AS month, sum(amount) AS revenue FROM sales GROUP BY 1, 2`, "revenue by year and month", "Jan 2024", 18],
  ["so are a year and a month's name", `SELECT ${YEAR}, to_char(sold_at, 'Mon') AS month, sum(amount) AS revenue FROM sales GROUP BY 1, 2`, "revenue by year and month", "Jan 2024", 18],
  ["weeks make a line for each year", "SELECT year, week, week * year AS visits FROM generate_series(2023, 2024) year, generate_series(1, 52) week", "visits by week and year", "1", 52],
  ["a key is no measure", "SELECT date '2026-01-01' + n AS day, round(900 + 300 * sin(n / 5.0) + 9 * n) AS sales, n AS id FROM generate_series(0, 59) n", "sales by day", "1 Jan 2026", 60],
])) {
  test(name, async () => {
    await inBoth(await query(sql), async (view) => {
      await view.press("Line");
      assert.deepEqual(await view.attributes("svg", "aria-label"), [title]);
      assert.equal((await view.texts(".place"))[0], first);
      const xs = (await view.attributes("path", "d"))[0].split("L").map((point) => parseFloat(point.replace("M", "")));
      assert.deepEqual([xs.length, xs], [points, [...xs].sort((a, b) => a - b)]);
    });
  });
}

test("labels make bars, with several measures side by side", async () => {
  await inBoth(await query("SELECT country, min(amount)::money AS least, max(amount)::money AS most FROM sales GROUP BY 1 ORDER BY 1"), async (view) => {
    await view.press("Bars");
    assert.deepEqual(await view.texts(".legend button"), ["least", "most"]);
    assert.ok((await view.attributes(".bar", "style")).some((style) => style.includes("width: 100%")));
    await view.picture("bars");
  });
});

test("twenty lines can still be told apart", async () => {
  const sql = `SELECT make_date(2024, m, 1) AS month, title, book_id * 900 + m * m * book_id % 41 * 70 AS revenue FROM books, generate_series(1, 12) m`;
  await inBoth(await query(sql), async (view) => {
    await view.press("Line");
    assert.equal(new Set(await view.attributes(".series", "class")).size, 20);
    await view.picture("many-lines", () => view.frame.focus(".plot"));
  });
});

for (const [name, sql, tab, reason] of /** @type {const} */ ([
  ["a line through labels", "SELECT genre, count(*) FROM books GROUP BY 1", "Line", /would suggest a trend/],
  ["rows that share a day", "SELECT date '2024-01-01' + n / 3 AS day, n AS total FROM generate_series(1, 9) n", "Line", /Several rows have the same day/],
  ["time that was cut", "SELECT date '2020-01-01' + n AS day, n AS total FROM generate_series(1, 1001) n", "Bars", /was cut/],
  ["forty series", "SELECT date '2024-01-01' + d AS day, 's' || s AS shop, d * s AS total FROM generate_series(1, 2) d, generate_series(1, 40) s", "Line", /40 series/],
])) {
  test(`no chart is drawn of ${name}`, async () => {
    await inBoth(await query(sql), async (view) => {
      await view.press(tab);
      assert.match(await view.text(".refusal"), reason);
      assert.deepEqual(await view.texts("svg, .bar"), []);
      if (tab === "Bars") await view.picture("refusal");
    });
  });
}
