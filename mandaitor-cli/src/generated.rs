//! Supports the tests that generate pages of the docs from the code.

/// Asserts that the page `name` in `docs` equals `expected`. With `UPDATE_DOCS=1`, it first
/// rewrites the page.
pub fn assert_current(name: &str, expected: &str) {
    let path = format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let on_disk = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(on_disk == expected, "docs/{name} is out of date: run the tests with UPDATE_DOCS=1");
}
