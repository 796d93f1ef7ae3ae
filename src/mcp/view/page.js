// Talks to the host, and lays out the result that it hands over.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** The call's own, which its steps are about. @type {string[]} */
let statements = [];

/** @param {Result} result */
function rowsOrChart(result) {
  const chosen = axes(result);
  if (!chosen) return table(result);
  const stage = tag("div", {});
  let kind = "Table";
  const draw = () => {
    for (const tab of tabs) tab.setAttribute("aria-pressed", String(tab.textContent === kind));
    for (const picker of pickers) picker.toggleAttribute("hidden", kind === "Table");
    const chart = () => (kind === "Bars" ? bars(result, chosen) : line(result, chosen, main.clientWidth));
    stage.replaceChildren(kind === "Table" ? table(result) : chart());
  };
  const tabs = ["Table", "Bars", "Line"].map((name) =>
    button(name, () => {
      kind = name;
      draw();
    }),
  );
  const pickers = /** @type {const} */ (["y", "x"]).map((axis) => {
    const options = result.columns.map((column, value) => (axis === "x" || isNumber(column)) && tag("option", { value }, column.name));
    const select = /** @type {HTMLSelectElement} */ (tag("select", {}, ...options));
    select.value = String(chosen[axis]);
    select.addEventListener("change", () => {
      chosen[axis] = Number(select.value);
      draw();
    });
    return tag("label", {}, axis === "y" ? "Show " : "by ", select);
  });
  onresize = () => kind === "Line" && draw();
  draw();
  return tag("div", {}, tag("nav", {}, tag("span", { class: "tabs" }, ...tabs), ...pickers), stage);
}

/** @param {Result} result */
function headline({ changes, dryRun, nextCursor, path, rowCount, truncated }) {
  if (path !== undefined) return `Exported ${counted(rowCount, "row")}`;
  if (!changes) return counted(rowCount, "row") + (truncated ? ", and more that were cut" : "");
  return dryRun ? "Dry run: nothing was changed" : nextCursor ? "Stopped early, and partly committed" : "Committed";
}

/** @param {{content?: {text?: string}[], structuredContent?: Result, isError?: boolean}} answer */
function show({ content, structuredContent, isError }) {
  const text = content?.[0]?.text ?? "";
  /** @type {Result | undefined} */
  let result;
  try {
    result = parse(text);
  } catch {
    // The text is an error's, or the host has shortened it.
    result = structuredContent;
  }
  if (isError || !result?.columns) return main.replaceChildren(tag("p", { class: "warning", role: "alert" }, text));
  const { changes, durationMs, note, path, rows, truncated, undo } = result;
  const undoing = undo === undefined ? false : undo === null ? "cannot be undone" : `undo id ${undo}`;
  const facts = [`${durationMs} ms`, undoing, path].filter(Boolean).join(" · ");
  const page = tag(
    "div",
    {},
    tag("h1", {}, headline(result), tag("span", { class: "quiet" }, facts)),
    ...write(result, statements),
    rows.length > 0 && (changes || path ? table(result) : rowsOrChart(result)),
    note !== undefined && tag("p", { class: truncated ? "warning" : "quiet" }, note),
  );
  main.replaceChildren(page);
}

/** @param {{theme?: string, styles?: {variables?: Record<string, string>}}} context */
function follow({ theme, styles }) {
  const { style } = document.documentElement;
  if (theme) style.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) style.setProperty(name, value);
}

/** @param {object} message */
function send(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params, result } = data;
  if (result) {
    follow(result.hostContext ?? {});
    send({ method: "ui/notifications/initialized" });
    const size = () => ({ height: Math.ceil(document.documentElement.getBoundingClientRect().height) });
    new ResizeObserver(() => send({ method: "ui/notifications/size-changed", params: size() })).observe(document.body);
  } else if (method === "ui/notifications/tool-input") {
    const list = params.arguments?.statements ?? [params.arguments];
    statements = Array.isArray(list) ? list.map((item) => item?.sql) : [];
  } else if (method === "ui/notifications/tool-result") {
    show(params);
  } else if (method === "ui/notifications/tool-cancelled") {
    main.replaceChildren(tag("p", { class: "quiet" }, "The call was cancelled."));
  } else if (method === "ui/notifications/host-context-changed") {
    follow(params);
  } else if (method && id !== undefined) {
    // A host asks only whether we are there, and whether it may close us.
    send({ id, result: {} });
  }
});

main.append(tag("p", { class: "quiet" }, "Running…"));
const appInfo = { name: "adaptive-pg-mcp", version: "1" };
send({ id: 1, method: "ui/initialize", params: { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" } });
