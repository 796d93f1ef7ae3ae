// The official client signs in as `ada`, from the first 401 to a query, and prints the rows.
//
//   sign_in.mjs URL
import assert from "node:assert/strict";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const url = new URL(process.argv[2]);
const redirectUrl = "http://127.0.0.1:9/callback";
const info = { name: "tests", version: "1" };

/** What the client has asked us to keep. @type {Record<string, any>} */
const kept = {};
/** @type {import("@modelcontextprotocol/client").OAuthClientProvider} */
const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (state) => void (kept.discovery = state),
  redirectToAuthorization: (page) => void (kept.page = page),
};

const first = new StreamableHTTPClientTransport(url, { authProvider });
await assert.rejects(new Client(info).connect(first), UnauthorizedError);
await first.finishAuth(await browse(kept.page));

const client = new Client(info);
await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));
const result = await client.callTool({ name: "query_sql", arguments: { sql: "SELECT 42" } });
console.log(JSON.stringify(Object(result.structuredContent).rows));
await client.close();

/**
 * Does what a person with a browser would: logs in, consents, and is sent back.
 * @param {URL} page
 */
async function browse(page) {
  const forms = ["prompt=login&login=ada&password=any", "prompt=consent"];
  /** @type {Map<string, string>} */
  const cookies = new Map();
  while (!page.href.startsWith(redirectUrl)) {
    const form = page.pathname.startsWith("/interaction/") ? new URLSearchParams(forms.shift()) : null;
    const response = await fetch(page, {
      method: form ? "POST" : "GET",
      body: form,
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
    });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    }
    page = new URL(response.headers.get("location") ?? assert.fail(await response.text()), page);
  }
  return page.searchParams;
}
