// A change of structure: what it destroys and breaks, the objects that it changes, and its steps.

/** @type {Record<string, string>} */
const SCHEMA_COLOURS = { create: "inserted", alter: "updated", drop: "deleted" };

/**
 * The harm comes first, since a person decides by it.
 * @param {Result} result
 * @param {Input} input
 * @returns {Child[]}
 */
function structure({ destroyed = [], breaks = [], schemaDiff = [], steps = [], script, dryRun }, input) {
  const loss = (/** @type {CountedRows} */ it) =>
    warning(
      `${dryRun ? "Would destroy" : "Destroyed"} ${it.column === null ? "" : `${it.column} in `}${counted(it.rows, "row")} of ${nameOf(it)}.`,
    );
  const list = (/** @type {string} */ heading, /** @type {string} */ name, /** @type {Element[]} */ items) =>
    items.length > 0 && tag("section", {}, tag("h2", {}, heading), tag(name, { class: "entries" }, ...items));
  return [
    ...destroyed.map(loss),
    list("What would break", "ul", breaks.map(brokenStatement)),
    list("Structure", "ul", schemaDiff.map(changedObject)),
    list("Steps", "ol", stepItems(steps, input)),
    script !== undefined &&
      tag("section", {}, tag("h2", {}, "The undo would run"), region("plan", "SQL", tag("pre", {}, script))),
  ];
}

/** @param {Break} broken */
function brokenStatement({ statement, calls, error }) {
  const reason = tag("div", {}, tag("span", { class: "error" }, error), calls !== undefined && pill("", counted(calls, "call")));
  return tag("li", {}, tag("code", {}, statement), reason);
}

/** @param {SchemaChange} change */
function changedObject({ op, kind, name, before, after }) {
  const definition = before && after ? beforeAndAfter(before, after) : [before ?? after];
  return tag(
    "li",
    {},
    pill(SCHEMA_COLOURS[op], op),
    ` ${kind} `,
    tag("b", {}, name),
    !!(before || after) && tag("code", {}, ...definition),
  );
}

/**
 * @param {Step[]} steps
 * @param {Input} input
 */
function stepItems(steps, input) {
  const statements = Array.isArray(input.statements) ? input.statements.map((item) => item?.sql) : [input.sql];
  const lines = typeof input.script === "string" ? input.script.split(/\r?\n/) : [];
  const lock = (/** @type {TableLock} */ held) =>
    tag("span", { class: "pill deleted", title: held.mode }, `${nameOf(held)}: blocks ${held.blocks}`);
  let next = 0;
  return steps.map(({ line, statements: count = 1, durationMs, locks, rewrote, scanned, more }) => {
    const sql = line ? lines[line - 1] : statements[next];
    next += count;
    const facts = [line && `line ${line}`, count > 1 && `and ${counted(count - 1, "more statement")}`, durationText(durationMs)];
    return tag(
      "li",
      {},
      !!sql && tag("code", {}, shown(sql)),
      tag("span", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
      ...locks.map(lock),
      ...rewrote.map((name) => pill("updated", `rewrote ${name}`)),
      ...scanned.map((name) => pill("", `scanned ${name}`)),
      !!more && tag("span", { class: "quiet" }, ` and ${more} more`),
    );
  });
}
