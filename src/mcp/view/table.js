// Rows as a table that sorts.

/** Laying out more rows than anybody looks at is what would make the page slow. */
const ROWS_AT_ONCE = 100;

/** @param {Result} result */
function table({ columns, rows }) {
  const body = tag("tbody", {});
  const classes = columns.map((column) => (isNumber(column) ? "number" : ""));
  let ordered = rows;
  const extend = () => {
    for (const row of ordered.slice(body.children.length, body.children.length + ROWS_AT_ONCE)) {
      body.append(tag("tr", {}, ...row.map((value, at) => tag("td", { class: classes[at] }, shown(value)))));
    }
  };
  const headings = columns.map((column, at) => {
    // Each press goes on from ascending to descending, and then back to the query's order.
    const sort = () => {
      const before = headings[at].getAttribute("aria-sort");
      const order = before === null ? "ascending" : before === "ascending" ? "descending" : null;
      headings.forEach((heading) => heading.removeAttribute("aria-sort"));
      if (order) headings[at].setAttribute("aria-sort", order);
      ordered = order ? sorted(rows, at, column, order === "ascending" ? 1 : -1) : rows;
      body.replaceChildren();
      region.scrollTop = 0;
      extend();
    };
    return tag("th", { class: classes[at], scope: "col", title: column.type }, button(column.name, sort));
  });
  const region = grid("Rows", headings, body);
  region.addEventListener("scroll", () => {
    if (region.scrollTop + 3 * region.clientHeight > region.scrollHeight) extend();
  });
  extend();
  return region;
}

/**
 * Nulls come last either way. Numbers that a double cannot tell apart are compared by their digits.
 * @param {unknown[][]} rows
 * @param {number} at
 * @param {Column} column
 * @param {number} sign
 */
function sorted(rows, at, column, sign) {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const keyed = rows.map((row) => {
    const text = textOf(row[at]);
    const size = isNumber(column) ? Number(text) : isTime(column) ? timeOf(row[at]) : NaN;
    return { row, text, size, isLast: row[at] === null || text === "NaN" };
  });
  keyed.sort(
    (a, b) =>
      Number(a.isLast) - Number(b.isLast) ||
      sign * (a.size - b.size || compare(a.text, b.text) * (a.size < 0 && b.size < 0 ? -1 : 1)),
  );
  return keyed.map(({ row }) => row);
}
