//! Parses a `postgres://` URL by the rules of libpq, which psql uses. Unlike libpq, it allows a `/`
//! in a password, and refuses a URL whose host is ambiguous.
//!
//! The driver's own parser differs from libpq in ways that can lead to another server. No error
//! from here repeats a value from the URL, since any part may be a mistyped password.

use percent_encoding::percent_decode_str;

use crate::JournalError;
use crate::journal::store::Result;

const INVALID_URL: &str = "the database's URL cannot be read: write \
                          postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any @, /, ? or % \
                          in a password or a name as %40, %2F, %3F or %25";

/// Returns the parts of the URL in order, each under libpq's name for it. If a name repeats, the
/// later value is the one to use. `host` and `port` are comma-separated lists.
pub(super) fn parameters(url: &str) -> Result<Vec<(String, String)>> {
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
    let (credentials, rest) = split_credentials(rest.ok_or_else(invalid_url)?)?;
    let credentials = credentials.strip_suffix('@').unwrap_or_default();
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    if address.contains('@') {
        return Err(invalid_url());
    }
    let (servers, database) = address.split_once('/').unwrap_or((address, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        servers.split(',').map(split_host_and_port).collect::<Result<_>>()?;
    let hosts = hosts.join(",");
    let ports = ports.join(",");

    let mut encoded = vec![
        ("password", password),
        ("user", user),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        encoded.push(parameter.split_once('=').ok_or_else(invalid_url)?);
    }
    encoded
        .into_iter()
        .map(|(name, value)| Ok((percent_decode(name)?, percent_decode(value)?)))
        .collect()
}

/// Splits a URL without its scheme into `USER:PASSWORD@`, which may be empty, and the rest.
fn split_credentials(url: &str) -> Result<(&str, &str)> {
    let Some((before, _)) = url.split_once('@') else { return Ok(("", url)) };
    // As libpq reads it, an @ in a parameter after the database's name belongs to that parameter.
    let after_slash = before.split_once('/').map_or("", |(_, after)| after);
    if after_slash.split_once('?').is_some_and(|(_, query)| query.contains('=')) {
        return Ok(("", url));
    }
    // A password may contain a / or a ?, unless the text before that character could be read as a
    // host and its port.
    if let Some((start, _)) = before.split_once(['/', '?']) {
        let port = start.rsplit_once(':').map_or("", |(_, port)| port);
        if port.ends_with(']') || port.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(invalid_url());
        }
    }
    Ok(url.split_at(before.len() + 1))
}

/// Splits `HOST:PORT`, where an IPv6 address is in brackets. The port is empty if there is none.
fn split_host_and_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']') {
        Some((host, "")) => Ok((host, "")),
        Some((host, rest)) => Ok((host, rest.strip_prefix(':').ok_or_else(invalid_url)?)),
        None => Err(invalid_url()),
    }
}

fn percent_decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| invalid_url())?.into_owned())
}

fn invalid_url() -> JournalError {
    JournalError::Location(INVALID_URL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_can_be_read_with_two_different_hosts_is_refused() {
        for url in [
            "postgres://me:a@b@db/j",
            "postgres://db/j@other",
            "postgres://db?user=a@other",
            "postgres://db:5433?password=a@other",
            "postgres://me:123/abc@db/j",
            "host=db password=a",
        ] {
            assert!(matches!(parameters(url), Err(JournalError::Location(INVALID_URL))), "{url}");
        }
    }
}
