// Lays a result out: what has happened, what to beware of, and then its parts.

/**
 * @param {Result} result
 * @param {Input} input
 * @returns {Child[]}
 */
function resultPage(result, input) {
  const { job, progress, undid = [], rows } = result;
  if (job !== undefined) {
    const outlook = remark("The job goes on. Its result shows when the agent asks for it.");
    return [
      heading("Still running", [`job ${job}`]),
      tag("progress", { "aria-label": "Running" }),
      tag("p", {}, progress),
      outlook,
    ];
  }
  const report = reportOf(result, input);
  const [alerts, remarks] = notesOf(result);
  return [
    heading(report?.heading ?? headline(result, input), factsOf(result)),
    ...alerts.map((text) => tag("p", { class: "warning", role: "alert" }, text)),
    undid.length > 0 && remark(`Takes back ${isPartial(result) ? "part of " : ""}${distinct(undid).join(", ")}.`),
    differences(result),
    ...structure(result, input),
    ...changedTables(result, input),
    ...exportedFile(result),
    !report && rows.length > 0 && result.changes && tag("h2", {}, `Returned ${counted(rows.length, "row")}`),
    report ? report.body : rows.length > 0 && rowsOrChart(result),
    ...remarks.map((text) => remark(text)),
  ];
}

/**
 * @param {string} text
 * @param {string[]} facts
 */
function heading(text, facts) {
  return tag("header", {}, tag("h1", {}, text), tag("span", { class: "quiet" }, facts.join(" · ")));
}

/**
 * @param {Result} result
 * @param {Input} input
 */
function headline(result, input) {
  const { changes, differs, dryRun, path, rowCount, rowsAffected = 0, schemaDiff = [], truncated, undid } = result;
  if (path !== undefined) return `Exported ${counted(rowCount, "row")}`;
  if (!changes) return counted(rowCount, "row") + (truncated ? ", and more that were cut" : "");
  const isUndo = !!(undid ?? differs);
  if (dryRun) {
    const whole = isSample(result, input) ? `. It would change ${counted(rowsAffected, "row")}` : "";
    return `Dry run${isUndo ? " of an undo" : ""}: nothing was changed${whole}`;
  }
  if (isPartial(result)) return isUndo ? "Undo stopped early: only part is taken back" : "Stopped early: only part is committed";
  if (isUndo) return differs?.length ? "Undone, with differences" : "Undone";
  if (changesNothing(result)) return "No row was changed";
  if (input.file && input.table) return `Imported ${counted(rowsAffected, "row")} from ${input.file}`;
  const rows = changes.reduce((sum, change) => sum + sizeOf(change), 0);
  const parts = [schemaDiff.length > 0 && "structure", rows > 0 && counted(rows, "row")].filter(Boolean);
  return parts.length > 0 ? `Committed: ${parts.join(" and ")} changed` : "Committed";
}

/**
 * A bulk change that stops early has a cursor. An undo that does so says it only in its note.
 * @param {Result} result
 */
function isPartial({ changes, nextCursor, note = "" }) {
  return !!changes && (nextCursor !== undefined || note.includes("The undo has stopped early"));
}

/** @param {Result} result */
function changesNothing({ changes, rowsAffected, schemaDiff, steps }) {
  return !!changes?.every((change) => sizeOf(change) === 0) && !rowsAffected && !schemaDiff && !steps;
}

/** @param {Result} result */
function factsOf(result) {
  const { bytes, dryRun, durationMs, undo } = result;
  const undoing = undo === null ? `${dryRun ? "could not" : "cannot"} be undone` : undo && `undo id ${undo}`;
  const facts = [durationText(durationMs), !changesNothing(result) && undoing, bytes !== undefined && counted(bytes, "byte")];
  return facts.filter((fact) => typeof fact === "string");
}

/** @param {number} milliseconds */
function durationText(milliseconds) {
  return milliseconds < 1000 ? `${milliseconds} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

/**
 * Divides the note into what has to be read before the result, and what can follow it.
 * @param {Result} result
 */
function notesOf(result) {
  const parts = result.note?.split(/ (?=Warning: )/) ?? [];
  const isUrgent = result.truncated || isPartial(result) || (result.undo === null && !changesNothing(result));
  const isAlert = (/** @type {string} */ part) => isUrgent || part.startsWith("Warning: ");
  return [parts.filter(isAlert), parts.filter((part) => !isAlert(part))];
}
