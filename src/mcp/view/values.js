// The shapes of a result, and the only ways in which anything reaches the page.

/**
 * @typedef {{name: string, type: string}} Column
 * @typedef {{schema: string, table: string}} Named
 * @typedef {Record<string, unknown>} Values
 * @typedef {{op: string, key?: Values, before?: Values, after?: Values}} RowDiff
 * @typedef {Named & {rows?: RowDiff[], more?: number, unseen?: string}} TableDiff
 * @typedef {Named & {inserted: number, updated: number, deleted: number}} Change
 * @typedef {Named & {mode: string, blocks: string}} TableLock
 * @typedef {{line?: number, statements?: number, durationMs: number, locks: TableLock[], rewrote: string[],
 *   scanned: string[], more?: number}} Step
 * @typedef {{columns: Column[], rows: unknown[][], truncated: boolean, durationMs: number, note?: string,
 *   dryRun?: boolean, changes?: Change[], diff?: TableDiff[], steps?: Step[], undo?: string | null,
 *   undid?: string[], destroyed?: (Named & {column: string | null, rows: number})[], differs?: Values[],
 *   nextCursor?: string, path?: string, rowCount: number}} Result
 * @typedef {Node | string | false | undefined} Child
 */

const LONGEST_CELL = 200;

/**
 * Makes an element. A string among its children is always text, and never markup.
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function tag(name, attributes, ...children) {
  const element = ["svg", "line", "polyline", "circle", "text", "title"].includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/**
 * @param {string} label
 * @param {() => void} action
 */
function button(label, action) {
  const element = tag("button", { type: "button" }, label);
  element.addEventListener("click", action);
  return element;
}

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

/** @param {unknown} value */
function numberOf(value) {
  return Number(textOf(value));
}

/** @param {Column} column */
function isNumber(column) {
  return /^(int[248]|float[48]|numeric)$/.test(column.type);
}

/** @param {Column} column */
function isTime(column) {
  return /^(date|timestamp|timestamptz)$/.test(column.type);
}

/**
 * A time without a zone counts as UTC, so that no hour is skipped or repeated.
 * @param {unknown} value
 */
function timeOf(value) {
  return Date.parse(textOf(value).replace(/(T[^Z]*)$/, "$1Z"));
}

/**
 * A value, folded if it is long.
 * @param {unknown} value
 * @returns {Child}
 */
function shown(value) {
  const text = textOf(value);
  if (value === null) return tag("span", { class: "null" }, text);
  if (text.length <= LONGEST_CELL) return text;
  return tag("details", {}, tag("summary", {}, `${text.slice(0, LONGEST_CELL / 4)}…`), text);
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * A table that scrolls by itself, also by keyboard.
 * @param {string} label
 * @param {Element[]} headings
 * @param {Element} body
 */
function grid(label, headings, body) {
  const table = tag("table", {}, tag("thead", {}, tag("tr", {}, ...headings)), body);
  return tag("div", { class: "grid", role: "region", tabindex: 0, "aria-label": label }, table);
}
