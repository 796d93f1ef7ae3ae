// Reads a result's values, and writes them for a person.

const LONGEST_CELL = 200;
/** Such a number names something. Nobody adds it up, or writes it with commas. */
const IDENTIFIER = /(^|[_ ])(id|ID|oid|pid|key|no|code|zip|postcode|phone|isbn|port)$|_number$|[a-z]Id$/;

/**
 * Reads a result's text. Where the browser can, a number such as 19.90 keeps Postgres's digits.
 * @param {string} text
 * @returns {Result}
 */
function parse(text) {
  const raw = Object(JSON).rawJSON;
  return JSON.parse(text, (_, value, /** @type {{source?: string} | undefined} */ context = undefined) =>
    raw && typeof value === "number" && context?.source !== String(value) ? raw(context?.source) : value,
  );
}

/** @param {unknown} value */
function textOf(value) {
  return typeof value === "string" ? value : value === null ? "NULL" : JSON.stringify(value);
}

/** @param {Column} column */
function isNumber(column) {
  return /^(int[248]|float[48]|numeric|money)$/.test(column.type);
}

/**
 * A value's size, which is close enough to draw. It is NaN for a null.
 * @param {unknown} value
 * @param {Column} column
 */
function numberOf(value, column) {
  const text = textOf(value);
  if (column.type !== "money" || value === null) return Number(text);
  // Money is written in the server's locale, and 1.234 is a thousand crowns or just over one dinar.
  if (/\.\d{3}\D*$/.test(text)) return NaN;
  return Number(smallestCoins(text)) / 10 ** (/[.,](\d\d?)\D*$/.exec(text)?.[1].length ?? 0);
}

/**
 * Money always has all its decimals, so its digits count the smallest coin.
 * @param {string} text
 */
function smallestCoins(text) {
  return BigInt(text.replace(/\D/g, "")) * (/[-(−]/.test(text) ? -1n : 1n);
}

/**
 * Gives the function that writes a column's values for reading. A number keeps all its digits.
 * @param {Result} result
 * @param {number} at
 * @returns {(value: unknown) => string}
 */
function writerOf({ columns, rows, timeZone }, at) {
  const column = columns[at];
  if (isTime(column)) {
    const clock = clockOf(column, timeZone);
    const grain = Math.max(Grain.DAY, finestGrain(rows.map((row) => clock(row[at]))));
    return (value) => (Number.isNaN(clock(value)) ? textOf(value) : timeText(clock(value), grain));
  }
  if (!isNumber(column) || IDENTIFIER.test(column.name)) return textOf;
  // A column of whole numbers with up to four digits may hold years, and 1,813 is no year.
  if (!rows.some((row) => /\d{5}|\./.test(textOf(row[at])))) return textOf;
  return (value) =>
    textOf(value).replace(/^-?\d+(?=(\.\d+)?$)/, (whole) => BigInt(whole).toLocaleString("en").replace(/^0$/, whole));
}

/**
 * A value in a cell, folded if it is long. Where `text` is not the exact value, that shows on hover.
 * @param {unknown} value
 * @returns {Child}
 */
function shown(value, text = textOf(value)) {
  if (value === null || value === "") return tag("span", { class: "null" }, value === null ? "NULL" : "empty");
  if (text.length > LONGEST_CELL) return tag("details", {}, tag("summary", {}, `${text.slice(0, LONGEST_CELL / 4)}…`), text);
  return text === textOf(value) ? text : tag("span", { title: textOf(value) }, text);
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Named} named */
function nameOf({ schema, table }) {
  return schema ? `${schema}.${table}` : table;
}

/**
 * @template T
 * @param {T[]} items
 */
function distinct(items) {
  return [...new Set(items)];
}
