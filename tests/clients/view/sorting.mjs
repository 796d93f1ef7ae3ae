// The order of a sorted column, with Postgres's own ORDER BY as the oracle.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inBoth } from "./browsers.mjs";
import { given, query } from "./server.mjs";

const DECIMALS = ["NaN", "Infinity", "-Infinity", "0", "-1.5", "-1.55", "-1", "10", "9.99", "0.001", "1e-7", "-1e-7", "1e30"];
const TIMESTAMPS = ["2024-02-29 13:45", "2024-02-29 13:45:00.5", "2024-02-29 13:45:00.000002", "2024-02-29 13:45:00.000001",
  "2024-02-29 13:45:00.25", "-infinity", "infinity", "0044-03-15 12:00 BC", "0100-01-01 BC", "0050-01-01", "12000-01-01"];
const TIME_RANGES = ["(,2024-01-01)", "[2024-01-02 03:04:00.5,)", "[2024-01-02 03:04,2024-06-01]", "[2024-01-02 03:04,2024-06-01)",
  "(2024-01-02 03:04,infinity)", "[1880-01-01,)", "[0044-03-15 BC,2000-01-01)"];
const RANGES = ["[10,20)", "[9,100)", "[9,20)", "[9,)", "(,3)", "[-5,0)", "empty"];
const MULTIRANGES = ["{}", "{[10,20)}", "{[9,10)}", "{[9,10),[30,40)}", "{[9,10),[100,)}", "{(,1)}"];
const TIME_MULTIRANGES = ["{}", "{[2024-01-02,2024-02-01)}", "{[2024-01-02,2024-02-01),[2025-01-01,)}", "{(,2030-01-01)}"];
const WORDS = ["b", "A", "Zoë", "é", "item 10", "item 9", "a"];

/** Values that text or doubles would misplace. They join the two that the harness has of each type. */
const MORE_VALUES = {
  int2: ["10", "-9"],
  int8: ["9007199254740992", "-9007199254740993", "-9007199254740992", "10"],
  float4: DECIMALS,
  float8: [...DECIMALS, "1e308", "5e-324", "0.3"],
  numeric: [...DECIMALS, "0.12345678901234567891", "0.1234567890123456789", "0.12345678901234567889", "-0.12345678901234567891", "-0.123456789012345679"],
  money: ["604.62", "2165.94", "-1000", "-999.99", "92233720368547758.07", "92233720368547758.06"],
  text: WORDS,
  "varchar(9)": WORDS,
  '"char"': ["Z", "", "\\303", "\\"],
  name: [...WORDS, "😀", "ｚ"],
  "text[]": ["{b}", "{a,b}", '{"a b"}', "{B}", "{a}"],
  "char(4)": ["b", "A", "a b"],
  jsonb: ["100", "20", "-1.5", "19.90", "19.89", '"100"', '"20"', '"a"', "true", "false", "[]", "[9]", "[10]",
    "[1, 2]", "[null]", "[[]]", "{}", '{"a": 10}', '{"a": 9}', '{"b": 1}', '{"aa": 1, "c": 1}', '{"b": 1, "d": 1}', '{"10": 1, "a": 2}', '{"10": 2, "a": 1}'],
  tsvector: ["b", "aa", "é", "a b", "abcdef", "a:1", "a:2", "a:2A", "a:2C", "ab:1", "b:1,2", "abcd:1", "it''s", "a:1 b", "a b:1"],
  bytea: ["\\x0a", "\\x09ff", "\\x00"],
  date: ["-infinity", "infinity", "0100-01-01 BC", "0050-01-01", "12000-01-01", "5874897-12-31", "2024-03-01"],
  time: ["01:02:03", "01:02:03.5", "01:02:03.25", "09:00"],
  timetz: ["11:45Z", "12:45+01", "11:45:00.5Z", "01:00+14", "23:00-12"],
  timestamp: TIMESTAMPS,
  timestamptz: TIMESTAMPS,
  interval: ["1 year", "10 days", "1 mon", "31 days", "29 days 25:00", "100 hours", "-00:00:00.25", "-00:00:00.5", "0", "-1 year +3 days", "361 days"],
  uuid: ["9a000000-0000-0000-0000-000000000000", "10000000-0000-0000-0000-000000000000", "0f000000-0000-0000-0000-000000000000"],
  inet: ["9.0.0.1", "10.0.0.1", "10.0.0.0/8", "10.0.0.0/16", "10.1.0.0/9", "::ffff:1.2.3.4", "2001:db8::2", "2001:db8::10", "1:2:3:4:5:6:7:8", "::/0"],
  cidr: ["9.0.0.0/8", "10.0.0.0/16", "0.0.0.0/0", "2001:db8::/32"],
  varbit: ["10", "01", "100", "0"],
  int4range: RANGES,
  int8range: RANGES,
  numrange: [...RANGES, "(9,20)", "[9,20]", "[9.5,10)"],
  daterange: ["(,2024-01-01)", "[2024-01-02,)", "[0044-03-15 BC,2000-01-01)", "empty"],
  tsrange: TIME_RANGES,
  tstzrange: TIME_RANGES,
  int4multirange: MULTIRANGES,
  int8multirange: MULTIRANGES,
  nummultirange: MULTIRANGES,
  datemultirange: TIME_MULTIRANGES,
  tsmultirange: TIME_MULTIRANGES,
  tstzmultirange: TIME_MULTIRANGES,
  oid: ["9", "10"],
  oidvector: ["10", "9", "1 2", ""],
  int2vector: ["10", "9", "1 2"],
  pg_lsn: ["9/0", "A/FF", "A/100"],
  tid: ["(10,1)", "(7,10)"],
  xid8: ["9", "18446744073709551614"],
  "int4[]": ["{}", "{10}", "{9}", "{9,1}", "{1,2}", "{{1,2}}", "{{1},{2}}", "[0:1]={1,2}", "{-1,NULL}"],
  "bool[]": ["{t}", "{f,t}", "{f}"],
  "interval[]": ['{"1 year"}', '{"10 days"}'],
  "timestamptz[]": ['{"2024-10-27 00:30Z"}', '{"2024-10-27 01:15Z"}'],
  "name[]": ['{"a,b"}', '{"a\\"b"}', '{"NULL"}', "{NULL}", "{a}"],
  genre: ["novel", "drama", "poetry"],
};
const WITHOUT_ORDER = /^(json|jsonpath|xml|point|line|lseg|box|path|polygon|circle|pg_snapshot)$/;
/** The view takes an English collation for the column's, and says so. In JSON that is only the order of its texts. */
const COLLATED = /^(text|varchar|char\()/;
/** Their order rests on numbers that no result has: OIDs, an enum's places, and the checksums in a tsquery. */
const UNKNOWABLE = /^(tsquery|reg|genre)/;

test("each type sorts as in Postgres, and the view says where it cannot be sure", async () => {
  const valuesByType = new Map(given.types);
  for (const [type, values] of Object.entries(MORE_VALUES)) valuesByType.set(type, [...(valuesByType.get(type) ?? []), ...values]);
  const types = [...valuesByType].filter(([type]) => !WITHOUT_ORDER.test(type));

  // One result has a column for each type. A second has, in the same places, each value's rank.
  const rows = Array.from({ length: 1 + Math.max(...types.map(([, values]) => values.length)) }, (_, n) =>
    `(${n}, ${types.map(([type, values]) => `${values[n - 1] === undefined ? "NULL" : `'${values[n - 1]}'`}::${type}`)})`);
  const from = `FROM (VALUES ${rows}) t (n, ${types.map((_, at) => `c${at}`)}) ORDER BY n`;
  const ranks = async (/** @type {string} */ direction) => {
    const list = types.map(([type], at) => `rank() OVER (ORDER BY c${at} ${COLLATED.test(type) ? 'COLLATE "en-x-icu"' : ""} ${direction} NULLS LAST)`);
    return /** @type {number[][]} */ ((await query(`SELECT ${list} ${from}`)).result.structuredContent.rows);
  };
  const [call, ...expected] = [await query(`SELECT * ${from}`), await ranks("ASC"), await ranks("DESC")];

  await inBoth(call, async (view) => {
    const sorts = await view.frame.evaluate(() =>
      [...document.querySelectorAll("th button")].slice(1).map((button) =>
        [1, 2].map(() => {
          /** @type {HTMLElement} */ (button).click();
          const order = [...document.querySelectorAll("td:first-child")].map((cell) => Number(cell.textContent));
          return { order, hasCaveat: !!document.querySelector(".grid + div")?.textContent?.includes("Postgres may order") };
        }),
      ),
    );
    types.forEach(([type], at) =>
      sorts[at].forEach(({ order, hasCaveat }, direction) => {
        assert.equal(hasCaveat, UNKNOWABLE.test(type) || COLLATED.test(type) || type === "jsonb", type);
        const found = order.map((n) => expected[direction][n][at]);
        if (!UNKNOWABLE.test(type)) assert.deepEqual({ type, ranks: found }, { type, ranks: [...found].sort((a, b) => a - b) });
      }),
    );
  });
});

test("an interval in a style that the view cannot read is not passed off as sorted", async () => {
  const { input, result } = await query("SELECT unnest('{1 year, 10 days}'::interval[]) AS age");
  result.content[0].text = result.content[0].text.replace("1 year", "P1Y");
  await inBoth({ input, result }, async (view) => {
    await view.press("age");
    assert.match(await view.text("main"), /sorted alphabetically/);
  });
});

test("the order holds for the bars, and is still there afterwards", async () => {
  await inBoth(await query("SELECT * FROM (VALUES ('b', 19.90), ('a', NULL), ('c', 100), ('d', -3)) t (name, total)"), async (view) => {
    await view.press("total");
    assert.deepEqual(await view.column(2), ["-3", "19.90", "100", "NULL"]);
    await view.press("Bars");
    assert.deepEqual(await view.texts(".bars .label"), ["d", "b", "c", "a"]);
    await view.press("Table");
    assert.deepEqual(await view.column(1), ["d", "b", "c", "a"]);
    assert.deepEqual(await view.texts("[aria-sort=ascending]"), ["total"]);
  });
});
