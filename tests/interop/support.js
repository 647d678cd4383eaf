import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export const binary = process.env.MANDAITOR_BINARY ?? fileURLToPath(new URL("../../target/debug/mandaitor", import.meta.url));

/** The variables of a user with a home of their own. */
export function user(t, variables = {}) {
  const home = mkdtempSync(join(tmpdir(), "mandaitor-"));
  t.after(() => rmSync(home, { recursive: true }));
  return { PATH: process.env.PATH, MANDAITOR_HOME: home, ...variables };
}

export function agentOf(t, { base_url, agent }) {
  return user(t, {
    MANDAITOR_BASE_URL: base_url,
    MANDAITOR_AGENT_DID: agent.did,
    MANDAITOR_AGENT_KEY_ID: agent.key_id,
    MANDAITOR_AGENT_KEY: agent.private_key,
  });
}

export async function run(env, words, input = "") {
  const child = spawn(binary, words, { env });
  child.stdin.end(input);
  const [out, err, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { out, err, code };
}

/** A running mock: its fixture, and `control` for the routes of its tenant. */
export async function startMock(t) {
  const child = spawn(binary, ["mock", "serve", "--port", "0", "--json"], { env: {}, stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => child.kill());
  const fixture = JSON.parse((await once(createInterface({ input: child.stdout }), "line"))[0]);
  const control = async (method, route, body) => {
    const response = await fetch(new URL(`/_mock/tenants/${fixture.tenant_id}/${route}`, fixture.base_url), { method, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return { ...fixture, control };
}

/** A loopback server. `handlerFor` is given its origin. */
export async function listen(t, handlerFor) {
  const server = createServer().listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;
  server.on("request", handlerFor(origin));
  return origin;
}

/** Answers with what `answer` gives, and with a 400 if it throws. */
export function asJson(answer) {
  return (request, response) =>
    answer(request).then(
      (body) => response.end(JSON.stringify(body)),
      (error) => response.writeHead(400).end(JSON.stringify({ error: "invalid_client", message: String(error) })),
    );
}
