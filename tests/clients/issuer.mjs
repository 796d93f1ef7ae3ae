// A real OpenID Connect issuer on loopback, at which anybody can sign in. It prints its URL as JSON.
import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${Object(server.address()).port}`;
// Its remarks on this throwaway setup would come before the URL.
console.info = console.warn;

const provider = new Provider(url, {
  scopes: ["openid", "offline_access", "db:read"],
  extraTokenClaims: () => ({ groups: ["data"] }),
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ scope: "db:read", audience, accessTokenFormat: "jwt" }),
    },
  },
});
server.on("request", provider.callback());
console.log(JSON.stringify(url));
