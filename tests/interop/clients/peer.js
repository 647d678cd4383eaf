// What the benchmark runs beside the Rust programs. Each job loads only the libraries that it needs.

import { createReadStream, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const IN_FLIGHT = 64;

/** @param {string} path @returns {any} */
const read = (path) => JSON.parse(readFileSync(path, "utf8"));

/** @type {Record<string, (...parameters: string[]) => Promise<number>>} */
const jobs = {
  /** Microseconds of CPU for one DPoP request, once warm. */
  async cpu(fixture, id, count) {
    const call = await (await import("./agent.js")).dpopSession(read(fixture));
    const run = async () => {
      for (let done = 0; done < Number(count); done++) await call("GET", `/executions/${id}`);
    };
    await run();
    const before = process.cpuUsage();
    await run();
    const { user, system } = process.cpuUsage(before);
    return (user + system) / Number(count);
  },

  /** One release, to its verified receipt. */
  async request(path, requisition) {
    const [{ dpopSession, release }, { verifierFor }] = await Promise.all([import("./agent.js"), import("./receipt.js")]);
    const fixture = read(path);
    const execution = await release(await dpopSession(fixture), requisition);
    await (await verifierFor(await (await fetch(`${fixture.base_url}/did.json`)).json()))(execution);
    return 1;
  },

  /** Fills pg-boss's queue with `count` requisitions from `first` on. */
  async enqueue(url, schema, first, count) {
    await (await import("./service.js")).enqueue(url, schema, Number(first), Number(count));
    return Number(count);
  },

  /** Empties that queue. */
  async work(url, schema, fixture, count) {
    await (await import("./service.js")).work(url, schema, read(fixture), Number(count));
    return Number(count);
  },

  /** How many executions of a JSON Lines file verify. */
  async verify(document, path) {
    const verify = await (await import("./receipt.js")).verifierFor(read(document));
    const lines = createInterface({ input: createReadStream(path) })[Symbol.asyncIterator]();
    let verified = 0;
    const work = async () => {
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        await verify(JSON.parse(line.value));
        verified++;
      }
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, work));
    return verified;
  },
};

console.log(await jobs[process.argv[2]](...process.argv.slice(3)));
