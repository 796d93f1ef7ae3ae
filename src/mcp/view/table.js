// Rows as a table that sorts.

/** Laying out more rows than anybody looks at is what would make the page slow. */
const ROWS_AT_ONCE = 100;

/**
 * The table outlives a look at a chart, and with it the order that the person has chosen.
 * @param {Result} result
 */
function sortableTable(result) {
  const { columns, rows, timeZone } = result;
  const [body, caveat] = [tag("tbody", {}), tag("div", { role: "status" })];
  const classes = columns.map((column) => (isNumber(column) ? "number" : ""));
  const readable = columns.map((_, at) => writerOf(result, at));
  let [ordered, isExact] = [rows, false];

  const extend = () => {
    const cell = (/** @type {unknown} */ value, /** @type {number} */ at) => {
      const text = isExact ? textOf(value) : readable[at](value);
      return tag("td", { class: classes[at] || (text.length > LONGEST_LINE ? "long" : "") }, shown(value, text));
    };
    const next = ordered.slice(body.children.length, body.children.length + ROWS_AT_ONCE);
    body.append(...next.map((row) => tag("tr", {}, ...row.map(cell))));
  };
  const redraw = () => {
    fill(body);
    scroller.scrollTop = 0;
    extend();
  };
  // Each press goes on from ascending to descending, and then back to the query's order.
  const sort = (/** @type {number} */ at) => {
    const before = headings[at].getAttribute("aria-sort");
    const direction = before === null ? "ascending" : before === "ascending" ? "descending" : null;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    if (direction) headings[at].setAttribute("aria-sort", direction);
    const order = direction ? sorted(rows, at, columns[at], direction === "ascending" ? 1 : -1) : { rows, isExact: true };
    ordered = order.rows;
    fill(
      caveat,
      !order.isExact &&
        remark(`Text is sorted alphabetically. Postgres may order ${columns[at].name} (${columns[at].type}) in another way.`),
      !!direction && result.truncated && remark("Only the rows that came are sorted."),
    );
    redraw();
  };

  const zones = columns.map((column) => tag("span", { class: "quiet" }, zoneShown(column, timeZone)));
  const headings = columns.map((column, at) =>
    tag(
      "th",
      { class: classes[at], scope: "col", title: column.type },
      button(column.name, () => sort(at)),
      zones[at],
    ),
  );
  const scroller = grid("Rows", headings, body);
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop + 3 * scroller.clientHeight > scroller.scrollHeight) extend();
  });
  extend();

  const exactness = button("Exact values", () => {
    isExact = !isExact;
    exactness.setAttribute("aria-pressed", String(isExact));
    zones.forEach((zone) => (zone.hidden = isExact));
    redraw();
  });
  exactness.setAttribute("aria-pressed", "false");
  const isReworded = readable.some((write, at) => write !== textOf && rows.some((row) => write(row[at]) !== textOf(row[at])));
  return { element: tag("div", {}, scroller, caveat), exactness: isReworded && exactness, rows: () => ordered };
}
