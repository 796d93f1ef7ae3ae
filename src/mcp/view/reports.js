// Results whose rows read badly as a table: a plan, a health report and the commands that have run. An
// export's file is shown here too.

/** @type {Record<string, string>} */
const SEVERITY_COLOURS = { critical: "deleted", warning: "updated" };

/**
 * A result does not name its tool, so a report is known by its columns.
 * @param {Result} result
 * @param {Input} input
 * @returns {{heading: string, body: Child} | undefined}
 */
function reportOf({ columns, rows, path, changes }, input) {
  const names = columns.map((column) => column.name).join();
  const lines = (/** @type {string} */ heading) => ({
    heading,
    body: rows.length > 0 && region("plan", heading, tag("pre", {}, rows.map(([line]) => textOf(line)).join("\n"))),
  });
  if (path !== undefined) return undefined;
  // A query's own column may be called "plan" too, but its rows have no costs.
  if (names === "QUERY PLAN" || (names === "plan" && rows.some(([line]) => /\((cost=|actual )/.test(textOf(line)))))
    return lines("Plan");
  if (names === "command" && !changes?.length && input.action) return lines(`Ran ${counted(rows.length, "command")}`);
  return names === "check,severity,finding,advice" ? healthReport(rows) : undefined;
}

/** @param {unknown[][]} rows */
function healthReport(rows) {
  const severities = rows.map((row) => textOf(row[1]));
  const counts = distinct(severities).map((severity) => `${severities.filter((it) => it === severity).length} ${severity}`);
  const items = rows.map(([check, severity, finding, advice]) =>
    tag(
      "li",
      {},
      pill(SEVERITY_COLOURS[textOf(severity)] ?? "", textOf(severity)),
      " ",
      tag("b", {}, textOf(check)),
      tag("p", {}, textOf(finding)),
      !!advice && remark(textOf(advice)),
    ),
  );
  return { heading: `Health: ${counts.join(", ") || "no findings"}`, body: tag("ul", { class: "entries" }, ...items) };
}

/**
 * @param {Result} result
 * @returns {Child[]}
 */
function exportedFile({ path, url, rows, rowCount }) {
  if (path === undefined) return [];
  const isLink = url !== undefined && /^https?:\/\//.test(url);
  const link = isLink && tag("a", { href: url }, url);
  // A sandboxed frame cannot open a link by itself.
  if (link) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      ask("ui/open-link", { url });
    });
  }
  return [
    tag("code", {}, link || (url ?? path)),
    url !== undefined && remark("A download needs the caller's token."),
    rows.length > 0 && rows.length < rowCount && tag("h2", {}, `The first ${counted(rows.length, "row")}`),
  ];
}
