// A service's queue, put together from pg-boss, oauth4webapi and jose.

import PgBoss from "pg-boss";

import { dpopSession, release } from "./agent.js";
import { verifierFor } from "./receipt.js";

const QUEUE = "releases";
// A batch takes longer than the shortest polling interval, so the worker never pauses.
const BATCH_SIZE = 1000;
const IN_FLIGHT = 64;

/** @param {string} url @param {string} schema @returns {Promise<PgBoss>} */
async function open(url, schema) {
  // The SDK's journal commits synchronously, whatever the server's default is.
  const connectionString = `${url}&options=-csynchronous_commit%3Don`;
  const boss = await new PgBoss({ connectionString, schema }).start();
  await boss.createQueue(QUEUE);
  return boss;
}

/** @param {string} url @param {string} schema @param {number} first @param {number} count @returns {Promise<void>} */
export async function enqueue(url, schema, first, count) {
  const boss = await open(url, schema);
  await boss.insert(Array.from({ length: count }, (_, index) => ({ name: QUEUE, data: { requisition: String(first + index) } })));
  await boss.stop({ graceful: false });
}

/**
 * Takes `count` jobs to their verified receipts, and ends when pg-boss has recorded them as done.
 * @param {string} url @param {string} schema @param {any} fixture @param {number} count @returns {Promise<void>}
 */
export async function work(url, schema, fixture, count) {
  const [boss, call, verify] = await Promise.all([open(url, schema), dpopSession(fixture), verifierFor(fixture.did_document)]);
  let verified = 0;
  await new Promise((resolve, reject) => {
    /** @param {PgBoss.Job<any>[]} jobs @returns {Promise<void>} */
    const handle = async (jobs) => {
      const remaining = jobs.values();
      const lane = async () => {
        for (const job of remaining) {
          await verify(await release(call, job.data.requisition, job.id));
          verified++;
        }
      };
      await Promise.all(Array.from({ length: IN_FLIGHT }, lane)).catch(reject);
      if (verified === count) resolve(undefined);
    };
    boss.work(QUEUE, { batchSize: BATCH_SIZE, pollingIntervalSeconds: 0.5 }, handle);
  });
  while ((await boss.getQueueSize(QUEUE, { before: "completed" })) > 0);
  await boss.stop({ graceful: false });
}
