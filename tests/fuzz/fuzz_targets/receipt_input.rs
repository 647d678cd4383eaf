//! Any input is read to its end in line order, and nothing verifies under a document with no key.
#![no_main]

use std::sync::LazyLock;

use futures_util::FutureExt;
use mandaitor_sdk::ReceiptVerifier;
use mandaitor_sdk::receipt::{DidDocument, InputReader};

static VERIFIER: LazyLock<ReceiptVerifier> = LazyLock::new(|| {
    let keyless = DidDocument::parse(r#"{ "id": "did:web:localhost%3A7447:v1" }"#).unwrap();
    ReceiptVerifier::builder().pin(keyless).build().unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut last_line = 1;
    for (count, input) in InputReader::new(bytes).enumerate() {
        let input = input.expect("reading memory cannot fail");
        assert!(input.line >= last_line && count <= 2 * bytes.len());
        last_line = input.line;
        let verdict = VERIFIER.verify_evidence(&input.evidence).now_or_never();
        assert!(verdict.expect("a pinned verifier never waits").is_err());
    }
});
