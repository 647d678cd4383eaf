// The SDK against a server on jose, which checks its tokens and signs its receipt.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { EmbeddedJWK, SignJWT, calculateJwkThumbprint, exportJWK, generateKeyPair, jwtVerify } from "jose";

import { digestOf } from "./clients/receipt.js";
import { agentOf, asJson, listen, run } from "./support.js";

test("jose verifies the SDK's assertion and proofs, and the SDK verifies jose's receipt", async (t) => {
  const [agentKeys, issuerKeys] = await Promise.all(["ES256", "PS256"].map((alg) => generateKeyPair(alg, { extractable: true })));
  const agent = { did: "did:example:agent", key_id: "key_1", private_key: JSON.stringify(await exportJWK(agentKeys.privateKey)) };
  const result = { purchase_requisition: "10000123", "\u{1F600}": [1e21, 0.1, -0, 1e-7], "\uFB33": "\u0007é" };
  const thumbprints = [];

  const origin = await listen(t, (origin) => {
    const iss = `did:web:localhost%3A${new URL(origin).port}:v1`;
    const kid = `${iss}#receipt-key-1`;
    return asJson(async (request) => {
      if (request.url === "/v1/did.json") {
        return { id: iss, assertionMethod: [{ id: kid, publicKeyJwk: await exportJWK(issuerKeys.publicKey) }] };
      }
      const proof = await jwtVerify(request.headers.dpop, EmbeddedJWK, { typ: "dpop+jwt", algorithms: ["ES256"], maxTokenAge: 60, clockTolerance: 5, requiredClaims: ["jti"] });
      assert.deepEqual([proof.payload.htm, proof.payload.htu], [request.method, origin + request.url]);
      thumbprints.push(await calculateJwkThumbprint(proof.protectedHeader.jwk));
      if (request.url === "/v1/mcp/token") {
        const expected = { issuer: agent.did, subject: agent.did, audience: origin + request.url, algorithms: ["ES256"], requiredClaims: ["jti", "exp"] };
        const assertion = await jwtVerify(new URLSearchParams(await text(request)).get("client_assertion"), agentKeys.publicKey, expected);
        assert.ok(assertion.protectedHeader.kid === agent.key_id && assertion.payload.exp - assertion.payload.iat <= 300);
        return { access_token: "mcp_token", token_type: "DPoP", expires_in: 900 };
      }
      assert.deepEqual([request.headers.authorization, proof.payload.ath], ["DPoP mcp_token", createHash("sha256").update("mcp_token").digest("base64url")]);
      const shared = { execution_id: "exe_1", state: "SUCCEEDED", request_digest: "sha-256:r", tool: { id: "sap.purchase_requisition.release", version: 1 } };
      const receipt = await new SignJWT({ ...shared, iss, sub: agent.did, contract: "mandaitor.execution-receipt/v1", tenant_id: "tnt_1", result_digest: digestOf(result) })
        .setProtectedHeader({ alg: "PS256", typ: "mandaitor-receipt+jwt", kid })
        .setIssuedAt()
        .sign(issuerKeys.privateKey);
      const [decision, now] = [{ event_id: "evt_1", outcome: "ALLOW", reason: "within" }, new Date()];
      return { ...shared, contract: "mandaitor.execution/v1", state_reason: "CONFIRMED", decision, approval: null, result, receipt, created_at: now, updated_at: now };
    });
  });

  const ran = await run(agentOf(t, { base_url: `${origin}/v1`, agent }), ["request", "sap.purchase_requisition.release", "purchase_requisition=10000123"]);
  assert.equal(ran.code, 0, ran.err);
  assert.match(ran.out, /verified/);
  assert.deepEqual(thumbprints, [thumbprints[0], thumbprints[0]]);
});
