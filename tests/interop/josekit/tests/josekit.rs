//! The SDK's tokens under other cryptography (OpenSSL), and the other way round.

use josekit::jwk::{Jwk, KeyPair};
use josekit::jws::{self, ES256, JwsHeader, PS256};
use mandaitor_sdk::model::{AgentDid, KeyId};
use mandaitor_sdk::receipt::DidDocument;
use mandaitor_sdk::*;
use serde_json::{Value, json};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

fn verified(token: &str, key: &Jwk) -> Value {
    let (claims, _) =
        jws::deserialize_compact(token, &ES256.verifier_from_jwk(key).unwrap()).unwrap();
    serde_json::from_slice(&claims).unwrap()
}

#[tokio::test]
async fn josekit_verifies_assertions_and_proofs_made_with_its_own_keys() {
    let pair = ES256.generate_key_pair().unwrap();
    let pem = |bytes| String::from_utf8(bytes).unwrap();
    for private in [
        pem(pair.to_pem_private_key()),
        pem(pair.to_traditional_pem_private_key()),
        pair.to_jwk_key_pair().to_string(),
    ] {
        let server = MockServer::start().await;
        let answer = json!({ "access_token": "mcp_token", "token_type": "DPoP", "items": [] });
        Mock::given(any())
            .respond_with(ResponseTemplate::new(200).set_body_json(answer))
            .mount(&server)
            .await;
        let credentials = AgentCredentials::new(
            &AgentDid::new("did:example:agent"),
            &KeyId::new("key_1"),
            AgentKey::parse(&private).unwrap(),
        );
        let connection = Connection::new(BaseUrl::parse(&server.uri()).unwrap());
        AgentClient::builder(credentials)
            .connection(connection)
            .build()
            .unwrap()
            .tools()
            .await
            .unwrap();

        let [opening, reading] = &server.received_requests().await.unwrap()[..] else {
            panic!("two requests")
        };
        let (_, assertion) = url::form_urlencoded::parse(&opening.body)
            .find(|(name, _)| name == "client_assertion")
            .unwrap();
        assert_eq!(
            verified(&assertion, &pair.to_jwk_public_key())["aud"],
            format!("{}/mcp/token", server.uri())
        );
        for request in [opening, reading] {
            let proof = request.headers["dpop"].to_str().unwrap();
            let header = josekit::jwt::decode_header(proof).unwrap();
            let key = Jwk::from_bytes(header.claim("jwk").unwrap().to_string()).unwrap();
            assert_eq!(verified(proof, &key)["htu"], server.uri() + request.url.path());
        }
    }
}

#[tokio::test]
async fn the_sdk_verifies_a_receipt_that_josekit_signed() {
    let issuer = "did:web:issuer.example";
    let kid = format!("{issuer}#receipt-key-1");
    let pairs = [2048, 3072].map(|bits| PS256.generate_key_pair(bits).unwrap());
    let claims = json!({
        "iss": issuer, "sub": "did:example:agent", "contract": "mandaitor.execution-receipt/v1", "tenant_id": "tnt_1",
        "execution_id": "exe_1", "state": "FAILED", "request_digest": "sha-256:r", "tool": { "id": "t", "version": 1 },
    });
    let mut header = JwsHeader::new();
    header.set_token_type("mandaitor-receipt+jwt");
    header.set_key_id(&kid);
    for (signing, trusted) in [(0, 0), (1, 1), (0, 1)] {
        let signer = PS256.signer_from_der(pairs[signing].to_der_private_key()).unwrap();
        let receipt =
            jws::serialize_compact(claims.to_string().as_bytes(), &header, &signer).unwrap();
        let document = json!({ "id": issuer, "assertionMethod": [{ "id": kid, "publicKeyJwk": pairs[trusted].to_jwk_public_key() }] });
        let verifier = ReceiptVerifier::builder()
            .pin(DidDocument::parse(&document.to_string()).unwrap())
            .build()
            .unwrap();
        assert_eq!(
            verifier.verify(&receipt).await.err(),
            (signing != trusted).then_some(ReceiptError::BadSignature)
        );
    }
}

/// This workspace builds the SDK with `serde_json/arbitrary_precision`.
#[tokio::test]
async fn a_result_with_a_fraction_verifies_and_an_object_cannot_pose_as_one() {
    let issuer = "did:web:issuer.example";
    let kid = format!("{issuer}#receipt-key-1");
    let pair = PS256.generate_key_pair(2048).unwrap();
    let claims = json!({
        "iss": issuer, "sub": "did:example:agent", "contract": "mandaitor.execution-receipt/v1",
        "tenant_id": "tnt_1", "execution_id": "exe_1", "state": "SUCCEEDED",
        "request_digest": "sha-256:r", "tool": { "id": "t", "version": 1 }, "target": { "n": 0.5 },
        "result_digest": digest::of_bytes(br#"{"quantity":12.5}"#),
    });
    let mut header = JwsHeader::new();
    header.set_token_type("mandaitor-receipt+jwt");
    header.set_key_id(&kid);
    let signer = PS256.signer_from_der(pair.to_der_private_key()).unwrap();
    let receipt = jws::serialize_compact(claims.to_string().as_bytes(), &header, &signer).unwrap();
    let key = json!({ "id": kid, "publicKeyJwk": pair.to_jwk_public_key() });
    let document =
        DidDocument::parse(&json!({ "id": issuer, "assertionMethod": [key] }).to_string());
    let verifier = ReceiptVerifier::builder().pin(document.unwrap()).build().unwrap();

    let execution = json!({
        "contract": "mandaitor.execution/v1", "execution_id": "exe_1", "state": "SUCCEEDED",
        "state_reason": "CONFIRMED", "tool": { "id": "t", "version": 1 },
        "request_digest": "sha-256:r", "decision": { "event_id": "evt_1", "outcome": "ALLOW" },
        "result": { "quantity": "QUANTITY" }, "receipt": receipt, "novel": 0.25,
        "created_at": "2027-01-15T08:00:00Z", "updated_at": "2027-01-15T08:00:00Z",
    });
    for (quantity, code) in [
        ("12.5", None),
        ("1.250e1", None),
        ("12.6", Some("RESULT_MISMATCH")),
        ("1e999", Some("MALFORMED")),
        (r#"{"$serde_json::private::Number":"12.5"}"#, Some("MALFORMED")),
        (r#"{"$serde_json::private::Number":"12\u002e5"}"#, Some("MALFORMED")),
    ] {
        let text = execution.to_string().replace(r#""QUANTITY""#, quantity);
        let input = receipt::InputReader::new(text.as_bytes()).next().unwrap().unwrap();
        let verdict = verifier.verify_evidence(&input.evidence).await;
        assert_eq!(verdict.err().map(|error| error.code()), code, "{quantity}");
    }
}
