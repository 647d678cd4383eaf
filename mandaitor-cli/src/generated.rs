//! For the tests that generate pages of the docs.

/// Holds a page in `docs` to `expected`. `UPDATE_DOCS=1 cargo test` writes it anew.
pub fn assert_current(name: &str, expected: &str) {
    let path = format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let on_disk = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(on_disk == expected, "docs/{name} is out of date: run the tests with UPDATE_DOCS=1");
}
