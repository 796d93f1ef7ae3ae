// The host's half of MCP Apps, which browsers.mjs bundles into a page.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

/** The policy that the specification gives a view which asks for nothing. */
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

const bridge = new AppBridge(null, { name: "tests", version: "1" }, { openLinks: {} }, { hostContext: { theme: "light" } });
const frame = document.createElement("iframe");
/** The links that the view has asked to open. @type {string[]} */
const opened = [];

/** @param {string} html */
async function load(html) {
  frame.sandbox.add("allow-scripts");
  frame.style.cssText = "display: block; width: 720px; border: 0";
  document.body.style.margin = "0";
  document.body.append(frame, document.createElement("textarea"));
  bridge.onsizechange = ({ height }) => void (frame.style.height = `${height}px`);
  bridge.onopenlink = async ({ url }) => {
    opened.push(url);
    return {};
  };
  const ready = new Promise((resolve) => (bridge.oninitialized = resolve));
  const view = /** @type {Window} */ (frame.contentWindow);
  await bridge.connect(new PostMessageTransport(view, view));
  frame.srcdoc = html.replace("<title>", `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><title>`);
  await ready;
}

/** Messages arrive in order, so the view has dealt with all earlier ones when it answers this. */
async function settle() {
  await bridge.request({ method: "ping" });
}

/** @param {{input: Record<string, unknown>, result: any}} call */
async function show({ input, result }) {
  await bridge.sendToolInput({ arguments: input });
  await bridge.sendToolResult(result);
  await settle();
}

/**
 * @param {"light" | "dark"} theme
 * @param {number} width
 */
async function restyle(theme, width) {
  frame.style.width = `${width}px`;
  await bridge.sendHostContextChange({ theme });
  await settle();
}

Object.assign(window, { host: { load, show, restyle, settle, opened } });
