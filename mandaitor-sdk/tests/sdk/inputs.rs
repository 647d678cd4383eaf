//! Tests how `InputReader` finds receipts in saved files: formats, encodings, damage and size
//! limits.

use std::io::Read;

use futures_util::FutureExt;
use mandaitor_sdk::receipt::InputReader;
use serde_json::json;

use crate::support::*;

/// Each input's line and reason code, such as `1 ok, 2 MALFORMED`.
fn read(issuer: &Issuer, text: impl Read + Send) -> String {
    let verifier = issuer.verifier();
    let verdicts = InputReader::new(text).map(Result::unwrap).map(|input| {
        let verdict = verifier.verify_evidence(&input.evidence).now_or_never().unwrap();
        format!("{} {}", input.line, verdict.map_or_else(|error| error.code(), |_| "ok"))
    });
    Vec::from_iter(verdicts).join(", ")
}

#[test]
fn every_form_gives_the_same_receipts_however_it_is_saved() {
    let issuer = Issuer::new(ISSUER, 0);
    let one = issuer.succeeded();
    let token = issuer.sign(&issuer.claims());
    let page = json!({ "items": [one, one], "count": 2 });
    for text in [
        format!("{one}\n{token}\n"),
        format!("{one:#}\n{one:#}"),
        format!("{one}{one}"),
        format!("{one}\n\u{feff}{}", json!(token)),
        format!("{:#}", json!([one, token])),
        format!("[\n{one},\n{one}\n]"),
        format!("{page}"),
        format!("{page:#}"),
    ] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
        let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
            .map(|bytes| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>());
        for saved in utf16.into_iter().chain([
            marked.into(),
            format!("\n  {text}  \n\n").into(),
            text.clone().into(),
        ]) {
            let verdicts = read(&issuer, &saved[..]);
            assert_eq!(verdicts.matches("ok").count(), 2, "{verdicts} of {text}");
            assert_eq!(verdicts.matches(',').count(), 1, "{verdicts} of {text}");
        }
    }
}

#[test]
fn a_line_cut_anywhere_is_reported_and_the_rest_are_checked() {
    let issuer = Issuer::new(ISSUER, 0);
    let line = issuer.succeeded().to_string();
    for cut in
        (1..line.len()).filter(|&cut| cut < 120 || line.as_bytes()[cut - 1].is_ascii_punctuation())
    {
        let text = format!("{line}\n{}\n{line}\n\n{line}", &line[..cut]);
        assert_eq!(read(&issuer, text.as_bytes()), "1 ok, 2 MALFORMED, 3 ok, 5 ok", "cut at {cut}");
    }
}

#[test]
fn a_broken_pretty_value_is_reported_once() {
    let issuer = Issuer::new(ISSUER, 0);
    let pretty = format!("{:#}\n", issuer.succeeded());
    let text = pretty.replace("\"state\":", "state:") + &pretty;
    assert_eq!(
        read(&issuer, text.as_bytes()),
        format!("1 MALFORMED, {} ok", pretty.lines().count() + 1)
    );
}

#[test]
fn values_are_found_across_the_reads_of_a_long_input() {
    let issuer = Issuer::new(ISSUER, 0);
    let many = vec![issuer.succeeded(); 400];
    let text = format!("{:#}\n{}", json!(many), format!("{}\n", many[0]).repeat(400));
    let verdicts = read(&issuer, text.as_bytes());
    assert_eq!(verdicts.matches("ok").count(), 800);
    assert!(verdicts.ends_with(&format!("{} ok", text.lines().count())));
}

#[test]
fn a_packs_token_that_is_no_proof_must_be_a_receipt() {
    let issuer = Issuer::new(ISSUER, 0);
    let pack = json!({ "proof_tokens": [issuer.sign(&issuer.claims()) + "~", 7] });
    assert!(read(&issuer, pack.to_string().as_bytes()).starts_with("1 MALFORMED, 1 MALFORMED"));
}

#[test]
fn what_is_past_a_limit_is_refused_and_reading_goes_on() {
    let issuer = Issuer::new(ISSUER, 0);
    let sound = format!("\n{}", issuer.succeeded());
    let padded = with(issuer.succeeded(), "/padding", " ".repeat(1 << 20)).to_string();
    let nested = issuer.succeeded().to_string().replacen(
        '{',
        &format!("{{\"a\":{}{},", "[".repeat(50_000), "]".repeat(50_000)),
        1,
    );
    for (text, code) in
        [(padded, "TOO_LARGE"), ("e".repeat(70_000), "TOO_LARGE"), (nested, "MALFORMED")]
    {
        assert_eq!(read(&issuer, (text + &sound).as_bytes()), format!("1 {code}, 2 ok"));
    }
    let endless = b"[".chain(std::io::repeat(b' ').take(257 << 20)).chain(sound.as_bytes());
    assert_eq!(read(&issuer, endless), "1 TOO_LARGE, 2 ok");
}

#[test]
fn an_execution_may_be_nested_127_deep() {
    let issuer = Issuer::new(ISSUER, 0);
    for (depth, verdict) in [(127, "1 ok"), (128, "1 MALFORMED")] {
        let field = format!("{{\"a\":{}{},", "[".repeat(depth - 1), "]".repeat(depth - 1));
        let nested = issuer.succeeded().to_string().replacen('{', &field, 1);
        assert_eq!(read(&issuer, nested.as_bytes()), verdict);
    }
}

#[test]
fn an_array_may_have_a_million_items() {
    for (items, inputs) in [(1_000_000, 1_000_000), (1_000_001, 1)] {
        let array = format!("[{}0]", "0,".repeat(items - 1));
        assert_eq!(InputReader::new(array.as_bytes()).count(), inputs);
    }
}
