// Two agents that share no code with the SDK: one on oauth4webapi, one written from the guide.

import { setTimeout as sleep } from "node:timers/promises";
import { SignJWT, importPKCS8 } from "jose";
import * as oauth from "oauth4webapi";

// The SDK's schedule, so that the benchmark compares the programs and not their pauses.
const SDK_PAUSES_MS = [4, 56, 240, 700, 1000, 1500];

/**
 * @typedef {{ base_url: string, agent: { did: string, key_id: string, private_key: string } }} Fixture
 * @typedef {(method: string, path: string, body?: object) => Promise<any>} Call
 */

/** @param {Fixture} fixture @returns {Promise<Call>} */
export async function dpopSession({ base_url, agent }) {
  const server = { issuer: base_url, token_endpoint: `${base_url}/mcp/token` };
  const client = { client_id: agent.did };
  const key = { key: await importPKCS8(agent.private_key, "ES256"), kid: agent.key_id };
  const authenticate = oauth.PrivateKeyJwt(key, {
    [oauth.modifyAssertion]: (_, claims) => void (claims.aud = server.token_endpoint),
  });
  const options = { DPoP: oauth.DPoP({}, await oauth.generateKeyPair("ES256")), [oauth.allowInsecureRequests]: true };

  const grant = await withNonce(async () => {
    const response = await oauth.clientCredentialsGrantRequest(server, client, authenticate, {}, options);
    return oauth.processClientCredentialsResponse(server, client, response);
  });
  if (grant.token_type !== "dpop") throw new Error(`the token is ${grant.token_type}`);
  return async (method, path, body) => {
    const headers = new Headers(body ? { "content-type": "application/json" } : {});
    const [url, text] = [new URL(base_url + path), body && JSON.stringify(body)];
    return json(await withNonce(() => oauth.protectedResourceRequest(grant.access_token, method, url, headers, text, options)));
  };
}

/** @param {Fixture} fixture @returns {Promise<Call>} */
export async function bearerSession({ base_url, agent }) {
  const client_assertion = await new SignJWT({ iss: agent.did, sub: agent.did, aud: `${base_url}/mcp/token`, jti: crypto.randomUUID() })
    .setProtectedHeader({ alg: "ES256", kid: agent.key_id })
    .setIssuedAt()
    .setExpirationTime("5m")
    .sign(await importPKCS8(agent.private_key, "ES256"));
  const client_assertion_type = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
  const form = new URLSearchParams({ grant_type: "client_credentials", client_assertion_type, client_assertion });
  const grant = await json(await fetch(`${base_url}/mcp/token`, { method: "POST", body: form }));
  const headers = { authorization: `Bearer ${grant.access_token}`, "content-type": "application/json" };
  return async (method, path, body) => json(await fetch(base_url + path, { method, headers, body: body && JSON.stringify(body) }));
}

/** @param {Call} call @param {string} requisition @param {string} key @returns {Promise<any>} */
export async function release(call, requisition, key = crypto.randomUUID()) {
  const pauses = [...SDK_PAUSES_MS];
  let execution = await call("POST", "/executions", {
    contract: "mandaitor.tool-request/v1",
    tool: "sap.purchase_requisition.release",
    arguments: { purchase_requisition: requisition },
    idempotency_key: key,
  });
  while (execution.state === "AUTHORIZED_NOT_EXECUTED" || execution.state === "EXECUTING") {
    await sleep(pauses.shift() ?? 2000);
    execution = await call("GET", `/executions/${execution.execution_id}`);
  }
  return execution;
}

/** @template T @param {() => Promise<T>} attempt @returns {Promise<T>} */
function withNonce(attempt) {
  return attempt().catch((error) => (oauth.isDPoPNonceError(error) ? attempt() : Promise.reject(error)));
}

/** @param {Response} response @returns {Promise<any>} */
async function json(response) {
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  return response.json();
}
