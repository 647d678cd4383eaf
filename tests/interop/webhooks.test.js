import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";

import { agentOf, listen, run, startMock } from "./support.js";

test("the Standard Webhooks library verifies what listen posts, and only with its secret", async (t) => {
  const mock = await startMock(t);
  const [secret, otherSecret] = [32, 24].map((length) => `whsec_${randomBytes(length).toString("base64")}`);
  const agent = { ...agentOf(t, mock), MANDAITOR_WEBHOOK_SECRET: secret };
  const posts = [];
  const receiver = await listen(t, () => async (request, response) => {
    posts.push({ body: await text(request), headers: request.headers });
    response.end();
  });

  // The signature's time must be real time, however far the mock's clock has been moved.
  await mock.control("POST", "clock", { advance_seconds: 3600 });
  const release = ["request", "sap.purchase_requisition.release", "purchase_requisition=10000123", "note=Größe €"];
  assert.equal((await run(agent, [...release.slice(0, 3), "--enqueue", "--idempotency-key", "event-0001"])).code, 8);
  assert.equal((await run(agent, [...release, "--enqueue", "--idempotency-key", "event-0002"])).code, 8);
  assert.equal((await run(agent, ["listen", "--forward-to", receiver, "--until-idle"])).code, 0);

  const events = posts.map(({ body, headers }) => new Webhook(secret).verify(body, headers));
  assert.deepEqual(events.map((event) => event.type).sort(), ["execution.succeeded", "request.error"]);
  assert.deepEqual(Object.keys(events[0]), ["id", "type", "timestamp", "data"]);
  assert.throws(() => new Webhook(otherSecret).verify(posts[0].body, posts[0].headers));
  assert.throws(() => new Webhook(secret).verify(`${posts[0].body} `, posts[0].headers));
});
