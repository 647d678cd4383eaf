//! Helpers for the URLs that the console links and redirects to.

use url::form_urlencoded;

pub(super) fn url_encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Returns `next` if it is a path on this server, and otherwise `/`. This keeps a crafted link from
/// redirecting the user to another site.
pub(super) fn safe_redirect_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if next.starts_with('/') && !next.starts_with("//") && is_plain { next } else { "/" }
}
