//! Tests loading an agent's key from each supported format, the errors for a wrong key, and signing
//! with a key that is kept elsewhere.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256K1_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use mandaitor_sdk::secrecy::ExposeSecret;
use mandaitor_sdk::*;
use serde_json::json;

use crate::support::*;

const THUMBPRINT_OF_43: &str = "WZsjbh58q8kl1WsGShqtiycImZtCgGbukDn4RAacMig";

fn scalar_43() -> [u8; 32] {
    std::array::from_fn(|index| if index == 31 { 43 } else { 0 })
}

fn pem(tag: &str, der: impl AsRef<[u8]>) -> String {
    pem::encode(&pem::Pem::new(tag, der.as_ref())).replace("\r\n", "\n")
}

#[test]
fn one_key_loads_from_every_form_that_people_save() {
    let jwk = json!({ "kty": "EC", "crv": "P-256", "d": base64url(scalar_43()) }).to_string();
    let pkcs8 = AgentKey::parse(&jwk).unwrap().to_pem().unwrap().expose_secret().to_owned();
    let sec1 = pem(
        "EC PRIVATE KEY",
        p256::SecretKey::from_slice(&scalar_43()).unwrap().to_sec1_der().unwrap(),
    );
    let parameters = pem("EC PARAMETERS", b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07");
    for text in [jwk, pkcs8, format!("{parameters}{sec1}"), sec1] {
        for saved in [
            text.replace('\n', "\r\n"),
            format!("\u{feff}\n\n{text}\n\n"),
            text.replace('\n', "\\n"),
            text.replace('\n', "\n\n"),
            text,
        ] {
            let public = AgentKey::parse(&saved)
                .unwrap_or_else(|error| panic!("{error}: {saved:?}"))
                .public_jwk();
            assert_eq!(public.thumbprint(), THUMBPRINT_OF_43);
            assert_eq!(public.x.len(), 43);
            assert_eq!(public.y.len(), 43, "y starts with a zero byte");
        }
    }
}

#[test]
fn a_key_file_that_powershell_wrote_is_read() {
    let key = AgentKey::generate().unwrap();
    let text = format!("\u{feff}{}", key.to_pem().unwrap().expose_secret());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    let mut settings = Settings::default();
    settings.agent_key_file = Some(file.path().into());
    assert_eq!(settings.load_agent_key().unwrap().public_jwk(), key.public_jwk());
}

#[test]
fn a_wrong_key_is_named_for_what_it_is() {
    let rsa = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let k1 = EcdsaKeyPair::generate(&ECDSA_P256K1_SHA256_FIXED_SIGNING).unwrap();
    let own = AgentKey::generate().unwrap();
    let own_pem = own.to_pem().unwrap().expose_secret().to_owned();
    for (text, error) in [
        (pem("PRIVATE KEY", rsa.as_der().unwrap().as_ref()), KeyError::WrongType("RSA")),
        (pem("RSA PRIVATE KEY", b"x"), KeyError::WrongType("RSA")),
        (pem("PRIVATE KEY", k1.to_pkcs8v1().unwrap()), KeyError::WrongType("secp256k1")),
        (
            pem("EC PRIVATE KEY", k1.private_key().as_der().unwrap().as_ref()),
            KeyError::WrongType("secp256k1"),
        ),
        (
            json!({ "kty": "EC", "crv": "secp256k1", "d": "AA" }).to_string(),
            KeyError::WrongType("secp256k1"),
        ),
        (pem("PUBLIC KEY", b"x"), KeyError::Public),
        (json!(own.public_jwk()).to_string(), KeyError::Public),
        (pem("ENCRYPTED PRIVATE KEY", b"x"), KeyError::Encrypted),
        (
            with(json!(own.public_jwk()), "/d", base64url(scalar_43())).to_string(),
            KeyError::Damaged,
        ),
        (own_pem[..100].to_owned(), KeyError::Damaged),
        (own_pem.repeat(2), KeyError::Several),
        ("agent.pem".to_owned(), KeyError::NotAKey),
    ] {
        assert_eq!(AgentKey::parse(&text).unwrap_err(), error, "{text}");
    }
}

/// As a KMS does, it answers in DER.
struct Kms(p256::ecdsa::SigningKey);

impl Signer for Kms {
    fn sign<'a>(&'a self, message: &'a [u8]) -> SignFuture<'a> {
        let signature: p256::ecdsa::Signature =
            p256::ecdsa::signature::Signer::sign(&self.0, message);
        Box::pin(async move { Ok(Es256Signature::from_der(signature.to_der().as_bytes())?) })
    }
}

#[tokio::test]
async fn a_key_can_live_elsewhere() {
    let (_server, mock) = skipping_mock();
    let agent = mock.fixture().agent.clone().unwrap();
    let secret =
        p256::SecretKey::from_der(pem::parse(agent.private_key).unwrap().contents()).unwrap();
    let credentials = AgentCredentials::new(&agent.did, &agent.key_id, Kms(secret.into()));
    let client = AgentClient::builder(credentials).connection(mock.connection()).build().unwrap();
    assert!(client.session().await.unwrap().bound);
}
