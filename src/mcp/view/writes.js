// What a write has done: its rows before and after, and the steps of a change of structure.

/** @param {Named} named */
function nameOf({ schema, table }) {
  return schema ? `${schema}.${table}` : table;
}

/**
 * One table's counts, and as many of its rows as the result has.
 * @param {Change} change
 * @param {TableDiff | undefined} diff
 */
function changed(change, diff) {
  const { inserted, updated, deleted } = change;
  const counts = Object.entries({ inserted, updated, deleted }).filter(([, count]) => count > 0);
  return tag(
    "section",
    {},
    tag("h2", {}, nameOf(change), ...counts.map(([kind, count]) => tag("span", { class: `pill ${kind}` }, `${count} ${kind}`))),
    !!diff?.rows?.length && rowsOfDiff(nameOf(change), diff.rows),
    !!diff?.more && tag("p", { class: "quiet" }, `Not shown: ${counted(diff.more, "more row")}.`),
    !!diff?.unseen && tag("p", { class: "quiet" }, `The rows are not shown, since ${diff.unseen}.`),
  );
}

/**
 * @param {string} label
 * @param {RowDiff[]} rows
 */
function rowsOfDiff(label, rows) {
  const namesIn = (/** @type {(Values | undefined)[]} */ all) => all.flatMap((values) => Object.keys(values ?? {}));
  const names = [...new Set(namesIn([...rows.map((row) => row.key), ...rows.flatMap((row) => [row.before, row.after])]))];
  const lines = rows.map(({ op, key = {}, before, after }) => {
    const cell = (/** @type {string} */ name) => {
      // Without a key, `before` also has the columns that an update has left alone.
      if (before && after && Object.hasOwn(after, name)) {
        return tag("td", {}, tag("del", {}, shown(before[name])), " → ", tag("ins", {}, shown(after[name])));
      }
      const values = { ...key, ...before, ...after };
      return tag("td", {}, Object.hasOwn(values, name) && shown(values[name]));
    };
    const kind = op === "insert" ? "inserted" : `${op}d`;
    return tag("tr", { class: kind }, tag("th", { scope: "row" }, kind), ...names.map(cell));
  });
  return grid(label, ["", ...names].map((name) => tag("th", { scope: "col" }, name)), tag("tbody", {}, ...lines));
}

/**
 * @param {Step[]} all
 * @param {string[]} statements
 */
function steps(all, statements) {
  const lock = (/** @type {TableLock} */ held) =>
    tag("span", { class: "pill deleted", title: held.mode }, `⚠ ${nameOf(held)}: blocks ${held.blocks}`);
  const firstOf = (/** @type {number} */ at) => statements[all.slice(0, at).reduce((sum, step) => sum + (step.statements ?? 1), 0)];
  const items = all.map(({ line, statements: count = 1, durationMs, locks, rewrote, scanned, more }, at) =>
    tag(
      "li",
      {},
      tag("code", {}, line ? `line ${line}` : firstOf(at) !== undefined && shown(firstOf(at))),
      count > 1 && tag("span", { class: "quiet" }, `and ${counted(count - 1, "more statement")}`),
      tag("span", { class: "quiet" }, `${durationMs} ms`),
      ...locks.map(lock),
      ...rewrote.map((name) => tag("span", { class: "pill updated" }, `rewrote ${name}`)),
      ...scanned.map((name) => tag("span", { class: "pill" }, `scanned ${name}`)),
      !!more && tag("span", { class: "quiet" }, ` and ${more} more`),
    ),
  );
  return tag("ol", {}, ...items);
}

/**
 * @param {Result} result
 * @param {string[]} statements
 * @returns {Child[]}
 */
function write({ changes = [], diff = [], destroyed = [], differs = [], undid = [], steps: all }, statements) {
  // A cascade is mostly larger than its cause, and should not push that out of sight.
  const size = (/** @type {Change} */ change) => change.inserted + change.updated + change.deleted;
  changes.sort((a, b) => size(a) - size(b));
  return [
    undid.length > 0 && tag("p", { class: "quiet" }, `Takes back ${undid.join(", ")}.`),
    all && steps(all, statements),
    ...destroyed.map((loss) =>
      tag("p", { class: "warning" }, `Destroys ${loss.column === null ? "" : `${loss.column} in `}${counted(loss.rows, "row")} of ${nameOf(loss)}.`),
    ),
    ...changes.map((change) => changed(change, diff.find((it) => it.schema === change.schema && it.table === change.table))),
    ...differs.map((difference) => tag("p", { class: "warning" }, `Not as it was before: ${textOf(difference)}`)),
  ];
}
