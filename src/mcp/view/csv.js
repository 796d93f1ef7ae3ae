// Copies rows as CSV.

/**
 * Values are exact. A null is an empty cell, and an empty text is a pair of quotes.
 * @param {Column[]} columns
 * @param {unknown[][]} rows
 */
function csvOf(columns, rows) {
  const cell = (/** @type {unknown} */ value, /** @type {boolean} */ isNumeric) => {
    if (value === null) return "";
    // A spreadsheet would run "=1+1" as a formula. After an apostrophe it stays text.
    const text = textOf(value).replace(/^(?=\s*[=+\-@]|[\t\r])/, isNumeric ? "" : "'");
    return /^$|[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = rows.map((row) => row.map((value, at) => cell(value, isNumber(columns[at]))));
  return [columns.map((column) => cell(column.name, false)), ...lines].map((cells) => `${cells.join(",")}\n`).join("");
}

/**
 * A sandboxed frame may not use `navigator.clipboard`, but it may copy what is selected. Where a host
 * forbids that too, the text stays selected for the person to copy.
 * @param {string} text
 * @param {HTMLElement} outcome
 */
function copy(text, outcome) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const area = /** @type {HTMLTextAreaElement} */ (tag("textarea", { readonly: "", "aria-label": "CSV" }, text));
  // A text area would change the line ends inside a value.
  area.addEventListener("copy", (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  });
  fill(outcome, remark("This client does not let the view copy. Copy the selected text."), area);
  area.focus({ preventScroll: true });
  area.select();
  if (!document.execCommand("copy")) return;
  fill(outcome, remark("Copied."));
  focused?.focus();
}
