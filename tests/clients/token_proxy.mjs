// token_proxy.mjs URL TOKEN
//
// Adds the token to every request, since the conformance suite cannot send one. Listens on a free
// loopback port, and prints its own URL as a JSON string.
import http from "node:http";
import { pipeline } from "node:stream";

const [url, token] = process.argv.slice(2);
const target = new URL(url);
let ownHost = "";

const server = http.createServer((request, response) => {
  const headers = forwardedHeaders(request.rawHeaders);
  const options = { method: request.method, path: request.url, headers, agent: false };
  const upstream = http.request(target, options, (answer) => {
    response.writeHead(answer.statusCode ?? 502, answer.rawHeaders).flushHeaders();
    pipeline(answer, response, () => {});
  });
  upstream.on("error", () => response.destroy());
  // A hang-up means "cancel", so the server has to see it.
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
});

server.listen(0, "127.0.0.1", () => {
  ownHost = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
  console.log(JSON.stringify(`http://${ownHost}${target.pathname}`));
});

// So that it cannot outlive the test.
process.stdin.on("end", () => process.exit()).resume();

/**
 * Header names keep their case and a foreign Host stays: the suite tests both.
 * @param {string[]} raw Names and values in turn.
 */
function forwardedHeaders(raw) {
  const own = raw.map((item) => (item === ownHost ? target.host : item));
  return ["Authorization", `Bearer ${token}`, ...own];
}
