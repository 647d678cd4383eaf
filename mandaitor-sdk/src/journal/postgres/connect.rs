//! From a `postgres://` URL to a pool of connections.
//!
//! No error from here repeats any part of the URL, since any part may be a mistyped password.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECTIONS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const UNREADABLE: &str = "the database's URL cannot be read: write \
                          postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any @, /, ? or % \
                          in a password or a name as %40, %2F, %3F or %25";
const BAD_PARAMETER: &str = "the database's URL has a parameter that is not supported, or a bad \
                             value for one: keep to sslmode, sslrootcert, options, \
                             connect_timeout, application_name and target_session_attrs";

type Result<T> = std::result::Result<T, &'static str>;

/// Nothing is opened yet.
pub(super) fn pool(url: &str) -> Result<Pool> {
    let (config, root_file) = parse(url)?;
    let manager = match config.get_ssl_mode() {
        SslMode::Disable => Manager::new(config, NoTls),
        _ => Manager::new(config, MakeRustlsConnect::new(tls(root_file)?)),
    };
    Pool::builder(manager).max_size(CONNECTIONS).build().map_err(|_| UNREADABLE)
}

/// Gives `sslrootcert` apart, because the driver does not know it.
fn parse(url: &str) -> Result<(Config, Option<String>)> {
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
    let (user, address) = split_credentials(rest.ok_or(UNREADABLE)?)?;
    let (address, query) = address.split_once('?').unwrap_or((address, ""));
    if address.contains('@') {
        return Err(UNREADABLE);
    }
    // The driver takes whatever stands before a URL's first @ for the user.
    let query = query.replace('@', "%40");
    let default_mode = variable("PGSSLMODE");
    let (mut mode, mut root_file) = (default_mode.as_deref(), variable("PGSSLROOTCERT"));
    let mut others = Vec::new();
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", value)) => {
                root_file = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            }
            Some(("sslcert" | "sslkey", _)) => {
                return Err(
                    "the database's URL names a client certificate, which is not supported",
                );
            }
            _ => others.push(parameter),
        }
    }
    format!("postgres://{user}{address}").parse::<Config>().map_err(|_| UNREADABLE)?;
    let mut config: Config = format!("postgres://{user}{address}?{}", others.join("&"))
        .parse()
        .map_err(|_| BAD_PARAMETER)?;
    if config.get_hosts().is_empty() {
        return Err(UNREADABLE);
    }
    config.ssl_mode(match mode {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if is_local(&config) && root_file.is_none() => {
            SslMode::Disable
        }
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
            SslMode::Require
        }
        Some(_) => {
            return Err("the database's URL or PGSSLMODE has an unknown sslmode: use verify-full or disable");
        }
    });
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("mandaitor");
    }
    Ok((config, root_file.filter(|file| file != "system")))
}

/// Splits `USER:PASSWORD@`, if it is there, from the rest of a URL that has lost its scheme.
fn split_credentials(url: &str) -> Result<(&str, &str)> {
    let Some((before, _)) = url.split_once('@') else { return Ok(("", url)) };
    // As libpq reads it, an @ in a parameter after the database's name belongs to that parameter.
    let after_slash = before.split_once('/').map_or("", |(_, after)| after);
    if after_slash.split_once('?').is_some_and(|(_, query)| query.contains('=')) {
        return Ok(("", url));
    }
    // A / or a ? may stand in a password, unless what comes before it could be a host and its port.
    if let Some((start, _)) = before.split_once(['/', '?']) {
        let port = start.rsplit_once(':').map_or("", |(_, port)| port);
        if port.ends_with(']') || port.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(UNREADABLE);
        }
    }
    Ok(url.split_at(before.len() + 1))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// The server's certificate and name are always verified.
fn tls(root_file: Option<String>) -> Result<ClientConfig> {
    const NO_ROOTS: &str = "the system has no root certificates to check the database by: name \
                            its authority's with sslrootcert=FILE in the URL";
    const BAD_ROOTS: &str =
        "the database's sslrootcert or PGSSLROOTCERT is no readable file of PEM certificates";
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|_| "TLS cannot be set up")?;
    let builder = match root_file {
        None => builder.with_platform_verifier().map_err(|_| NO_ROOTS)?,
        Some(file) => {
            let mut roots = RootCertStore::empty();
            let found = CertificateDer::pem_file_iter(file).map_err(|_| BAD_ROOTS)?;
            roots.add_parsable_certificates(found.map_while(std::result::Result::ok));
            if roots.is_empty() {
                return Err(BAD_ROOTS);
            }
            builder.with_root_certificates(roots)
        }
    };
    Ok(builder.with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_beyond_this_machine_unless_it_is_turned_off() {
        for (address, mode) in [
            ("db.example/j", SslMode::Require),
            ("db.example/j?sslmode=prefer", SslMode::Require),
            ("localhost,db.example/j", SslMode::Require),
            ("localhost/j?hostaddr=192.0.2.1", SslMode::Require),
            ("localhost/j?sslmode=verify-full", SslMode::Require),
            ("localhost/j?sslrootcert=ca.pem", SslMode::Require),
            ("db.example/j?application_name=a&sslmode=disable", SslMode::Disable),
            ("[::1]:5433/j", SslMode::Disable),
        ] {
            let (config, _) = parse(&format!("postgres://me:a?b/c@{address}")).unwrap();
            assert_eq!(
                (config.get_ssl_mode(), config.get_password()),
                (mode, Some(&b"a?b/c"[..])),
                "{address}"
            );
        }
    }

    #[test]
    fn an_at_sign_in_the_query_belongs_to_its_parameter() {
        for (url, user, password) in [
            ("postgres://db/j?user=agent@corp.example", "agent@corp.example", None),
            ("postgres://db:5433/j?user=a@b&password=c@d", "a@b", Some(&b"c@d"[..])),
            ("postgres://me:pw@db/j?application_name=a@b", "me", Some(b"pw")),
            ("postgres:///j?host=db&user=a@b", "a@b", None),
        ] {
            let (config, _) = parse(url).unwrap();
            assert_eq!(config.get_hosts(), [Host::Tcp("db".to_owned())], "{url}");
            assert_eq!(config.get_user(), Some(user), "{url}");
            assert_eq!(config.get_password(), password, "{url}");
        }
    }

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
            assert_eq!(parse(url).err(), Some(UNREADABLE), "{url}");
        }
    }
}
