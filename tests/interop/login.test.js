import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { createRemoteJWKSet, jwtVerify } from "jose";
import Provider from "oidc-provider";

import { asJson, binary, listen, run, user } from "./support.js";

/** Follows redirects and fills in the provider's forms, until the callback answers. */
async function browse(address) {
  const cookies = new Map();
  for (let body; ; ) {
    const cookie = [...cookies.values()].join("; ");
    const response = await fetch(address, { method: body ? "POST" : "GET", body, headers: { cookie }, redirect: "manual" });
    response.headers.getSetCookie().forEach((line) => cookies.set(line.split("=")[0], line.split(";")[0]));
    const [location, page] = [response.headers.get("location"), await response.text()];
    const prompt = page.match(/name="prompt" value="(\w+)"/)?.[1];
    if (!location && !prompt) return page;
    [address, body] = location ? [new URL(location, address)] : [address, new URLSearchParams({ prompt, login: "lead", password: "any" })];
  }
}

test("login works against oidc-provider, and renews with rotating refresh tokens", async (t) => {
  let refreshes = 0;
  const issuer = await listen(t, (origin) => {
    const provider = new Provider(origin, {
      clients: [{
        client_id: "cli",
        application_type: "native",
        token_endpoint_auth_method: "none",
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: ["http://127.0.0.1/callback"],
      }],
      // Short enough that every command must renew it.
      ttl: { IdToken: 30 },
      rotateRefreshToken: true,
    });
    provider.on("grant.success", (context) => (refreshes += context.oidc.params.grant_type === "refresh_token"));
    return provider.callback();
  });
  const keys = createRemoteJWKSet(new URL(`${issuer}/jwks`));
  const api = await listen(t, () => asJson(async (request) => {
    await jwtVerify(request.headers.authorization.replace("Bearer ", ""), keys, { issuer, audience: "cli" });
    return { items: [] };
  }));

  const env = user(t);
  for (const flags of [["--base-url", `${api}/v1`, "--issuer", issuer, "--client-id", "cli", "--subject-prefix", "acme"], []]) {
    const login = spawn(binary, ["login", ...flags], { env });
    t.after(() => login.kill());
    const closed = once(login, "close");
    for await (const line of createInterface({ input: login.stderr })) {
      if (line.startsWith(issuer)) assert.match(await browse(line), /close this tab/);
    }
    assert.deepEqual(await closed, [0, null]);
  }

  const inboxes = await Promise.all([1, 2, 3].map(() => run(env, ["inbox"])));
  assert.deepEqual(inboxes.map(({ code, err }) => [code, err]), Array(3).fill([0, "Nothing waits for your decision.\n"]));
  assert.equal(JSON.parse((await run(env, ["whoami", "--json"])).out).subject_id, "oidc:acme:lead");
  assert.equal(refreshes, 4);
});
