// Talks to the host, and shows the result that it hands over.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** The call's arguments, which name what its result is about. @type {Input} */
let callInput = {};
let lastRequestId = 0;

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
  if (!isError && (result?.columns || result?.job)) fill(main, ...resultPage(result, callInput));
  else fill(main, !!isError && heading("Error", []), tag("p", { class: "warning", role: "alert" }, text));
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

/**
 * @param {string} method
 * @param {object} params
 */
function ask(method, params) {
  send({ id: ++lastRequestId, method, params });
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params, result } = data;
  if (result && id === 1) {
    follow(result.hostContext ?? {});
    send({ method: "ui/notifications/initialized" });
    const size = () => ({ height: Math.ceil(document.documentElement.getBoundingClientRect().height) });
    new ResizeObserver(() => send({ method: "ui/notifications/size-changed", params: size() })).observe(document.body);
  } else if (method === "ui/notifications/tool-input") {
    callInput = params.arguments ?? {};
  } else if (method === "ui/notifications/tool-result") {
    show(params);
  } else if (method === "ui/notifications/tool-cancelled") {
    fill(main, remark("The call was cancelled."));
  } else if (method === "ui/notifications/host-context-changed") {
    follow(params);
  } else if (method && id !== undefined) {
    // A host asks only whether we are there, and whether it may close us.
    send({ id, result: {} });
  }
});

fill(main, remark("Running…"));
ask("ui/initialize", { appInfo: { name: "adaptive-pg-mcp", version: "1" }, appCapabilities: {}, protocolVersion: "2026-01-26" });
