// The host's half of MCP Apps, which view.mjs bundles into a page.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

/** The policy that the specification gives a view which asks for nothing. */
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/** @param {{html: string, input: Record<string, unknown>, result: any}} call */
async function show({ html, input, result }) {
  const frame = document.createElement("iframe");
  frame.sandbox.add("allow-scripts");
  frame.style.cssText = "display: block; width: 100%; border: 0";
  document.body.style.margin = "0";
  document.body.replaceChildren(frame);
  const view = /** @type {Window} */ (frame.contentWindow);
  const bridge = new AppBridge(null, { name: "tests", version: "1" }, {}, { hostContext: { theme: "light" } });
  bridge.onsizechange = ({ height }) => void (frame.style.height = `${height}px`);
  const ready = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(view, view));
  frame.srcdoc = html.replace("<title>", `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><title>`);
  await ready;
  await bridge.sendToolInput({ arguments: input });
  await bridge.sendToolResult(result);
  Object.assign(window, { bridge });
}

Object.assign(window, { show });
