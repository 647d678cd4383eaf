//! Any export is read to its end, and no execution is verified under a document with no key.
//! Zero bytes divide the input into the files.
#![no_main]

use std::io::{Cursor, Read};
use std::sync::LazyLock;

use mandaitor_sdk::ReceiptVerifier;
use mandaitor_sdk::audit::{Auditor, Standing};
use mandaitor_sdk::receipt::DidDocument;
use tokio::runtime::{Builder, Runtime};

const FILES: [&str; 6] = [
    "manifest.json",
    "events.jsonl",
    "executions.jsonl",
    "mandates.jsonl",
    "proofs.jsonl",
    "mandate-events.jsonl",
];

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());
static AUDITOR: LazyLock<Auditor> = LazyLock::new(|| {
    let keyless = DidDocument::parse(r#"{ "id": "did:web:localhost%3A7447:v1" }"#).unwrap();
    Auditor::new(ReceiptVerifier::builder().pin(keyless).build().unwrap())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files =
        Vec::from_iter(FILES.into_iter().zip(bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec)));
    let open = move |name: &str| {
        let contents = files.iter().find(|(file, _)| *file == name).map(|(_, bytes)| bytes.clone());
        Ok(Box::new(Cursor::new(contents.unwrap_or_default())) as Box<dyn Read + Send>)
    };
    if let Ok(mut audit) = RUNTIME.block_on(AUDITOR.verify_files(open)) {
        audit.reconcile(["10000123", "10000125"]);
        assert_eq!(audit.count(Standing::Verified), 0);
    }
});
