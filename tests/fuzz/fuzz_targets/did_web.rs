//! An identifier names a plain HTTPS document, and maps back to itself. Any document parses or not.
#![no_main]

use mandaitor_sdk::BaseUrl;
use mandaitor_sdk::internal::fuzzing::did_web_url;
use mandaitor_sdk::internal::issuer_of;
use mandaitor_sdk::receipt::DidDocument;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(document) = DidDocument::parse(text) {
        assert!(document.id().starts_with("did:"));
    }
    let Ok(url) = did_web_url(&format!("did:web:{text}")) else { return };
    assert_eq!(
        (url.scheme(), url.username(), url.query(), url.fragment()),
        ("https", "", None, None)
    );
    assert_eq!(url.path_segments().unwrap().count(), text.split(':').count().max(2), "{url}");

    let base_url = BaseUrl::parse(url.as_str().strip_suffix("/did.json").unwrap()).unwrap();
    let again = did_web_url(&issuer_of(&base_url)).unwrap();
    assert_eq!(again.as_str(), base_url.canonical() + "/did.json");
});
