// The guide's four steps, on jose and canonicalize.

import { createHash } from "node:crypto";
import canonicalize from "canonicalize";
import { compactVerify, decodeJwt, decodeProtectedHeader, importJWK } from "jose";

/** @param {unknown} value @returns {string} */
export function digestOf(value) {
  return `sha-256:${createHash("sha256").update(canonicalize(value) ?? "").digest("base64url")}`;
}

/** @param {any} document A DID document. @returns {Promise<(execution: any) => Promise<any>>} */
export async function verifierFor(document) {
  const kid = `${document.id}#receipt-key-1`;
  must(document.assertionMethod.includes(kid), "the key is no assertion method");
  const method = document.verificationMethod.find((/** @type {any} */ each) => each.id === kid);
  const key = await importJWK(method.publicKeyJwk, "PS256");

  return async (execution) => {
    const [header, claims] = [decodeProtectedHeader(execution.receipt), decodeJwt(execution.receipt)];
    must(header.typ === "mandaitor-receipt+jwt" && header.alg === "PS256" && header.kid === kid, "not a receipt");
    must(claims.contract === "mandaitor.execution-receipt/v1" && claims.iss === document.id, "not this issuer's receipt");
    await compactVerify(execution.receipt, key, { algorithms: ["PS256"] });
    must(["execution_id", "request_digest", "state"].every((name) => claims[name] === execution[name]), "another execution");
    must(claims.state !== "SUCCEEDED" || claims.result_digest === digestOf(execution.result), "another result");
    return claims;
  };
}

/** @param {boolean} holds @param {string} otherwise @returns {void} */
function must(holds, otherwise) {
  if (!holds) throw new Error(otherwise);
}
