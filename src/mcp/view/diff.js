// The rows that a write has changed, before and after.

const OPERATIONS = /** @type {const} */ (["inserted", "updated", "deleted"]);

/** @param {Change} change */
function sizeOf(change) {
  return change.inserted + change.updated + change.deleted;
}

/**
 * The dry run of a bulk change, or of its undo, tries one batch. Its `changes` count only that batch, and
 * `rowsAffected` counts the whole.
 * @param {Result} result
 * @param {Input} input
 */
function isSample({ dryRun, changes = [], rowsAffected = 0, note = "" }, { action, table }) {
  const own = changes.filter((change) => !action || change.table === table);
  const tried = own.reduce((sum, change) => sum + sizeOf(change), 0);
  return !!dryRun && rowsAffected > tried && (!!action || /batch was tried|are those of the first/.test(note));
}

/**
 * @param {Result} result
 * @param {Input} input
 */
function changedTables(result, input) {
  const { changes = [], diff = [], dryRun, rowsAffected = 0 } = result;
  const hasTriedPart = isSample(result, input);
  // A cascade is mostly larger than its cause, and should not push that out of sight.
  return [...changes]
    .sort((a, b) => sizeOf(a) - sizeOf(b))
    .map((change) => {
      const { rows = [], more, unseen } = diff.find((it) => it.schema === change.schema && it.table === change.table) ?? {};
      const operations = OPERATIONS.filter((operation) => change[operation] > 0);
      const isWholeKnown = hasTriedPart && operations.length === 1 && (changes.length === 1 || change.table === input.table);
      const counts = operations.map((operation) => {
        const count = (isWholeKnown ? rowsAffected : change[operation]).toLocaleString("en");
        return pill(
          operation,
          `${hasTriedPart && !isWholeKnown ? "at least " : ""}${count} ${dryRun ? "would be " : ""}${operation}`,
        );
      });
      // The diff of a bulk change is that of one batch, so `more` may not count all the rest.
      const part = rows.length > 0 ? `The diff has ${rows.length} of these rows.` : "The rows are not shown.";
      return tag(
        "section",
        {},
        tag("h2", {}, nameOf(change), ...counts),
        rows.length > 0 && rowsOfDiff(nameOf(change), rows),
        unseen ? remark(`The rows are not shown, since ${unseen}.`) : (!!more || hasTriedPart) && remark(part),
      );
    });
}

/**
 * @param {string} label
 * @param {RowDiff[]} rows
 */
function rowsOfDiff(label, rows) {
  const updates = rows.filter((row) => row.op === "update");
  // The changed columns come right after the key, so that they are on the screen.
  const parts = [
    ...rows.map((row) => row.key),
    ...updates.map((row) => row.after),
    ...rows.flatMap((row) => [row.before, row.after]),
  ];
  const names = distinct(parts.flatMap((values) => Object.keys(values ?? {})));
  const lines = rows.map(({ op, key, before, after }) => {
    const cell = (/** @type {string} */ name) => {
      const values = { ...key, ...before, ...after };
      if (!Object.hasOwn(values, name)) return tag("td", {});
      // Without a key, `before` also has the columns that an update has left alone.
      const sides = before && after && Object.hasOwn(after, name) ? [before[name] ?? null, after[name]] : [values[name]];
      const isLong = sides.some((value) => textOf(value).length > LONGEST_LINE);
      const content = sides.length > 1 ? beforeAndAfter(sides[0], sides[1]) : visible(sides[0]);
      return tag("td", { class: isLong ? "long" : "", "data-name": name }, ...content);
    };
    const operation = op === "insert" ? "inserted" : `${op}d`;
    return tag("tr", { class: operation }, tag("th", { scope: "row" }, operation), ...names.map(cell));
  });
  const element = grid(
    label,
    ["", ...names].map((name) => tag("th", { scope: "col" }, name)),
    tag("tbody", {}, ...lines),
  );
  element.classList.toggle("updates", updates.length > 0);
  return element;
}

/**
 * What an undo has not left as it was before the write.
 * @param {Result} result
 */
function differences({ differs = [], dryRun }) {
  const sentence = (/** @type {CountedRows} */ it) => {
    const rows = counted(it.rows, "row");
    // A column can differ in no row, but in its place.
    const what = it.column
      ? `${it.column} differs${it.rows ? ` in ${rows}` : ""}`
      : `${rows} ${it.rows === 1 ? "differs" : "differ"}`;
    return tag("li", {}, `In ${nameOf(it)}, ${what}: ${it.why}.`);
  };
  const title = dryRun ? "Would not be as it was" : "Not as it was";
  return (
    differs.length > 0 && tag("section", {}, tag("h2", {}, title), tag("ul", { class: "warning" }, ...differs.map(sentence)))
  );
}
