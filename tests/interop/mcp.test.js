import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import * as version2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { agentOf, binary, run, startMock, user } from "./support.js";

test("the official MCP client releases one requisition, and raises one approval for another", async (t) => {
  const mock = await startMock(t);
  const client = new Client({ name: "interop", version: "1" });
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ command: binary, args: ["mcp"], env: agentOf(t, mock) }));

  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((tool) => tool.name), ["sap_purchase_requisition_release", "get_execution", "list_open_executions"]);
  assert.deepEqual(Object.keys(tools[0].inputSchema.properties), ["purchase_requisition", "purpose"]);
  assert.doesNotMatch(JSON.stringify(tools), /idempotency|_key/);

  const call = async (name, values) => (await client.callTool({ name, arguments: values })).structuredContent;
  const release = (purchase_requisition, purpose) => call(tools[0].name, { purchase_requisition, purpose });
  const done = await release("10000123", "Spare parts");
  assert.deepEqual([done.state, done.receipt_verified, done.result.release_state], ["SUCCEEDED", true, "RELEASED"]);
  const [first, second] = await Promise.all([release("10000124", "Retrofit"), release("10000124", "The retrofit, again")]);
  assert.deepEqual([first.state, first.execution_id], ["AWAITING_APPROVAL", second.execution_id]);

  // A call that waits holds up no other.
  const waiting = call("get_execution", { execution_id: first.execution_id, wait_seconds: 30 });
  assert.equal((await release("10000123", "Again")).replayed, true);
  const approver = user(t, { MANDAITOR_BASE_URL: mock.base_url, MANDAITOR_TOKEN: mock.approver.token });
  const theOnlyCard = JSON.parse((await run(approver, ["inbox", "--json"])).out).execution;
  assert.equal((await run(approver, ["approve", first.execution_id, "--digest", theOnlyCard.approval_digest])).code, 0);
  assert.equal((await waiting).receipt_verified, true);
  assert.equal((await mock.control("GET", "writes")).items.length, 2);
});

const officialClients = [
  { version: 1, Client, StreamableHTTPClientTransport, call: (client, call, options) => client.callTool(call, undefined, options) },
  { version: 2, ...version2, call: (client, call, options) => client.callTool(call, options) },
];

for (const official of officialClients) {
  test(`a call that version ${official.version} of the official client cancels over HTTP writes nothing`, async (t) => {
    const mock = await startMock(t);
    const token = "a-token-of-sixteen-characters";
    const server = spawn(binary, ["-v", "mcp", "--http", "127.0.0.1:0", "--json"], { env: { ...agentOf(t, mock), MANDAITOR_MCP_TOKEN: token } });
    t.after(() => server.kill());
    const { url } = JSON.parse((await once(createInterface({ input: server.stdout }), "line"))[0]);

    let notified;
    const wasNotified = new Promise((resolve) => (notified = resolve));
    const watchingFetch = async (address, request) => {
      const response = await fetch(address, request);
      if (request.body?.includes("notifications/cancelled")) notified();
      return response;
    };
    const client = new official.Client({ name: "interop", version: "1" });
    t.after(() => client.close());
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new official.StreamableHTTPClientTransport(new URL(url), { requestInit, fetch: watchingFetch }));

    await mock.control("POST", "faults", { kind: "target_unavailable", times: 1000 });
    const stop = new AbortController();
    const release = { name: "sap_purchase_requisition_release", arguments: { purchase_requisition: "10000123" } };
    const call = official.call(client, release, { signal: stop.signal });
    for await (const line of createInterface({ input: server.stderr })) {
      if (line.includes("trying again")) break;
    }
    server.stderr.resume();
    stop.abort();
    await assert.rejects(call);
    await wasNotified;

    // The server exits only when its calls have ended, so a call that went on would write by then.
    await mock.control("POST", "faults", { kind: "target_unavailable", times: 0 });
    server.kill("SIGTERM");
    await once(server, "exit");
    assert.deepEqual((await mock.control("GET", "writes")).items, []);
  });
}
