//! Tests that the public APIs of the SDK and the mock match the `.txt` listings in this crate's
//! folder, so that neither changes unnoticed. Run with `UPDATE_EXPECT=1` to rewrite the listings.
#![cfg(test)]

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use expect_test::expect_file;
use public_api::Builder;

/// The traits that the listings leave out. Whether a type has them depends on the compiler's
/// version, and users do not rely on them.
const UNLISTED_TRAITS: [&str; 4] = ["Freeze", "Unpin", "UnwindSafe", "StructuralPartialEq"];

fn folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn rustdoc_json(package: &str, features: &str) -> PathBuf {
    let repository = folder().join("../..");
    let target = repository.join("target/public-api");
    let status = Command::new(env!("CARGO"))
        .args(["rustdoc", "--locked", "--quiet", "--lib", features, "--package", package])
        .arg("--target-dir")
        .arg(&target)
        .args(["--", "-Z", "unstable-options", "--output-format", "json"])
        // A stable compiler writes JSON only with this.
        .env("RUSTC_BOOTSTRAP", "1")
        .current_dir(repository)
        .status()
        .unwrap();
    assert!(status.success(), "cargo rustdoc failed for {package}");
    target.join("doc").join(package.replace('-', "_")).with_extension("json")
}

/// Returns a package's public API, with one line for each item. A derived or automatic trait is
/// listed without its methods.
fn listing(package: &str, features: &str) -> String {
    let all = Builder::from_rustdoc_json(rustdoc_json(package, features)).omit_blanket_impls(true);
    let written = all.clone().omit_auto_derived_impls(true).omit_auto_trait_impls(true);
    let written: HashSet<_> = written.build().unwrap().items().map(ToString::to_string).collect();
    let mut listing = String::new();
    for line in all.build().unwrap().items().map(ToString::to_string) {
        let is_unlisted = UNLISTED_TRAITS.iter().any(|name| line.contains(&format!("{name} for ")));
        if written.contains(&line) || (line.starts_with("impl") && !is_unlisted) {
            listing += &line;
            listing.push('\n');
        }
    }
    listing
}

#[test]
fn the_sdk_exports_what_is_listed() {
    let with_all = listing("mandaitor-sdk", "--all-features");
    expect_file![folder().join("mandaitor-sdk.txt")].assert_eq(&with_all);

    // The function that makes an outcome without verifying its receipt must be exported only with
    // the `testing` feature.
    let makes_up_receipts = |listing: &str| listing.contains("danger_unverified_outcome");
    assert!(makes_up_receipts(&with_all));
    assert!(!makes_up_receipts(&listing("mandaitor-sdk", "--features=decompression,postgres")));
}

#[test]
fn the_mock_exports_what_is_listed() {
    expect_file![folder().join("mandaitor-mock-server.txt")]
        .assert_eq(&listing("mandaitor-mock-server", "--all-features"));
}
