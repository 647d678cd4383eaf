//! Turns a URL's parameters and the `PG*` variables into the driver's settings for each server.
//!
//! A parameter either has the meaning that libpq gives it, or is refused with an error that names
//! it. The exception is `sslmode`: a connection never falls back from TLS to plaintext, and with
//! TLS the certificate is always verified.

use std::collections::HashMap;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation, TargetSessionAttrs};

use super::url;
use crate::JournalError;
use crate::journal::store::Result;

const DEFAULT_PORT: u16 = 5432;
/// Short enough that a NAT or a firewall does not forget a connection that is idle.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(20);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_COUNT: u32 = 3;
const BAD_VALUE: &str = "has a value that is not supported";
const BAD_MODE: &str = "or else PGSSLMODE names an unknown sslmode: use verify-full or disable";

/// The parameters that a variable supplies if the URL leaves them out.
const FALLBACK_VARIABLES: [(&str, &str); 3] =
    [("password", "PGPASSWORD"), ("sslmode", "PGSSLMODE"), ("sslrootcert", "PGSSLROOTCERT")];
/// psql would use these variables too. The journal must not move to another database because of a
/// variable that was set for another program, nor silently differ from psql, so it refuses a URL
/// that they would change. Each item is a parameter, its variable and the error's text.
const REFUSED_VARIABLES: [(&str, &str, &str); 5] = [
    ("port", "PGPORT", "is missing, and PGPORT is not read: write it in the URL"),
    ("user", "PGUSER", "is missing, and PGUSER is not read: write it in the URL"),
    ("dbname", "PGDATABASE", "is missing, and PGDATABASE is not read: write it in the URL"),
    ("hostaddr", "PGHOSTADDR", "is missing, and PGHOSTADDR is not read: write it in the URL"),
    ("service", "PGSERVICE", "is not supported: unset PGSERVICE"),
];

pub(super) struct ConnectionSettings {
    /// One for each host, in the URL's order.
    pub servers: Vec<Config>,
    pub is_order_random: bool,
    /// The time allowed for each server, from opening the socket to having signed in.
    pub connect_timeout: Option<Duration>,
    /// The file of root certificates to trust in place of the system's.
    pub root_file: Option<String>,
    /// Whether the server's certificate must match its host name.
    pub verifies_name: bool,
}

/// The parameters that have not been used yet.
struct UrlParameters(HashMap<String, String>);

impl ConnectionSettings {
    /// `variable` returns the value of an environment variable.
    pub fn new(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let url_parameters = url::parameters(url)?;
        let mut parameters = UrlParameters(url_parameters.iter().cloned().collect());
        parameters.0.retain(|_, value| !value.is_empty());
        // `ssl=true` is JDBC's spelling, which libpq takes too.
        if let Some(mode) = parameters.take_choice("ssl", &[("true", "require")])? {
            parameters.0.entry("sslmode".to_owned()).or_insert_with(|| mode.to_owned());
        }
        parameters.apply_environment(variable)?;

        let roots = parameters.take("sslrootcert");
        let modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
        let mode = parameters.take_choice("sslmode", &modes.map(|it| (it, it)));
        let mode = mode.map_err(|_| parameter_error("sslmode", BAD_MODE))?;
        let addresses = parameters.addresses()?;
        let is_plaintext = match mode {
            Some("disable") => true,
            None | Some("allow" | "prefer") => {
                roots.is_none() && addresses.iter().all(ServerAddress::is_on_this_machine)
            }
            Some(_) => false,
        };
        let root_file = roots.filter(|file| file != "system");
        let shared = parameters.shared_config()?;
        let order = parameters
            .take_choice("load_balance_hosts", &[("disable", false), ("random", true)])?;
        let connect_timeout = match parameters.take_number::<i64>("connect_timeout")? {
            Some(seconds) if seconds > 0 => Some(Duration::from_secs(seconds.unsigned_abs())),
            _ => None,
        };
        parameters.refuse_unused(&url_parameters)?;
        Ok(Self {
            servers: addresses
                .iter()
                .map(|address| address.config(&shared, is_plaintext))
                .collect(),
            is_order_random: order == Some(true),
            connect_timeout,
            verifies_name: mode != Some("verify-ca") || root_file.is_none(),
            root_file,
        })
    }
}

impl UrlParameters {
    fn apply_environment(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<()> {
        for (name, variable_name) in FALLBACK_VARIABLES {
            if let Some(value) = variable(variable_name) {
                self.0.entry(name.to_owned()).or_insert(value);
            }
        }
        for (name, variable_name, problem) in REFUSED_VARIABLES {
            let default = match name {
                "port" => Some(DEFAULT_PORT.to_string()),
                "dbname" => self.0.get("user").cloned(),
                _ => None,
            };
            let value = variable(variable_name);
            if !self.0.contains_key(name) && value.is_some() && value != default {
                return Err(parameter_error(name, problem));
            }
        }
        Ok(())
    }

    fn addresses(&mut self) -> Result<Vec<ServerAddress>> {
        let mut hosts = self.take_list("host");
        let ips = self.take_list("hostaddr");
        let ports = self.take_list("port");
        if hosts.is_empty() {
            hosts.clone_from(&ips);
        }
        // Without a host, psql would use a socket whose folder depends on how psql was built.
        if hosts.is_empty() || hosts.iter().any(String::is_empty) {
            return Err(parameter_error(
                "host",
                "is missing: name a host, or the folder of a socket",
            ));
        }
        if !ips.is_empty() && ips.len() != hosts.len() {
            return Err(parameter_error("hostaddr", "must have one address for each host"));
        }
        if ports.len() > 1 && ports.len() != hosts.len() {
            return Err(parameter_error("port", "must have one port, or one for each host"));
        }
        let mut addresses = Vec::new();
        for (index, host) in hosts.into_iter().enumerate() {
            let ip = ips.get(index).map(|ip| parse_value("hostaddr", ip)).transpose()?;
            let port = match ports.get(index).or(ports.first()) {
                Some(port) if !port.is_empty() => parse_value("port", port)?,
                _ => DEFAULT_PORT,
            };
            addresses.push(ServerAddress { host, ip, port });
        }
        Ok(addresses)
    }

    /// Takes the parameters that are the same for every server.
    fn shared_config(&mut self) -> Result<Config> {
        let mut config = Config::new();
        if let Some(user) = self.take("user") {
            config.user(user);
        }
        if let Some(password) = self.take("password") {
            config.password(password);
        }
        if let Some(database) = self.take("dbname") {
            config.dbname(database);
        }
        if let Some(options) = self.take("options") {
            config.options(options);
        }
        // Both are taken, so that neither is refused as unused.
        let name = self.take("application_name").or(self.take("fallback_application_name"));
        config.application_name(name.as_deref().unwrap_or("mandaitor"));
        self.set_keepalives(&mut config)?;

        let sessions = [
            ("any", TargetSessionAttrs::Any),
            ("read-write", TargetSessionAttrs::ReadWrite),
            ("primary", TargetSessionAttrs::ReadWrite),
            ("read-only", TargetSessionAttrs::ReadOnly),
        ];
        if let Some(session) = self.take_choice("target_session_attrs", &sessions)? {
            config.target_session_attrs(session);
        }
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        if let Some(binding) = self.take_choice("channel_binding", &bindings)? {
            config.channel_binding(binding);
        }
        let negotiations =
            [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        if let Some(negotiation) = self.take_choice("sslnegotiation", &negotiations)? {
            config.ssl_negotiation(negotiation);
        }

        // These values are accepted because they change nothing. `pgbouncer` comes from Prisma.
        self.take_choice("pgbouncer", &[("true", ()), ("false", ())])?;
        self.take_choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        self.take_choice("client_encoding", &[("UTF8", ()), ("utf8", ()), ("UTF-8", ())])?;
        Ok(config)
    }

    fn set_keepalives(&mut self, config: &mut Config) -> Result<()> {
        // In libpq, 0 selects the default.
        let mut positive =
            |name| Ok::<_, JournalError>(self.take_number(name)?.filter(|it: &u32| *it > 0));
        let seconds = |count: u32| Duration::from_secs(count.into());
        config.keepalives_idle(positive("keepalives_idle")?.map_or(KEEPALIVE_IDLE, seconds));
        config.keepalives_interval(
            positive("keepalives_interval")?.map_or(KEEPALIVE_INTERVAL, seconds),
        );
        // `keepalives_retries` is the driver's name for libpq's `keepalives_count`.
        let count = positive("keepalives_count")?.or(positive("keepalives_retries")?);
        config.keepalives_retries(count.unwrap_or(KEEPALIVE_COUNT));
        if let Some(milliseconds) = positive("tcp_user_timeout")? {
            config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
        }
        config.keepalives(self.take_number::<i32>("keepalives")? != Some(0));
        Ok(())
    }

    /// Fails if a parameter has not been taken, naming the first such one in the URL.
    fn refuse_unused(&self, url_parameters: &[(String, String)]) -> Result<()> {
        let Some(index) = url_parameters.iter().position(|(name, _)| self.0.contains_key(name))
        else {
            return Ok(());
        };
        // A password with an & in it looks like two parameters, so the second must not be named.
        if index > 0 && url_parameters[index - 1].0 == "password" {
            return Err(parameter_error(
                "after password",
                "is not supported: write an & in a password as %26",
            ));
        }
        let name = url_parameters[index].0.escape_debug().to_string();
        Err(match &*name {
            "sslcert" | "sslkey" => {
                parameter_error(&name, "names a client certificate, which is not supported")
            }
            _ => parameter_error(&name, "is not supported: leave it out"),
        })
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    fn take_list(&mut self, name: &str) -> Vec<String> {
        match self.take(name) {
            Some(list) => list.split(',').map(str::to_owned).collect(),
            None => Vec::new(),
        }
    }

    fn take_number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        self.take(name).map(|value| parse_value(name, &value)).transpose()
    }

    /// Takes a parameter whose value must be one of `choices`, and returns what that value maps to.
    fn take_choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        match choices.iter().find(|(spelling, _)| *spelling == value) {
            Some((_, chosen)) => Ok(Some(*chosen)),
            None => Err(parameter_error(name, BAD_VALUE)),
        }
    }
}

struct ServerAddress {
    /// A name, an IP address, or the folder of a Unix socket.
    host: String,
    /// The address to connect to. If it is set, `host` is only the name to expect in the
    /// certificate.
    ip: Option<IpAddr>,
    port: u16,
}

impl ServerAddress {
    fn is_unix_socket(&self) -> bool {
        cfg!(unix) && self.host.starts_with('/') && self.ip.is_none()
    }

    fn is_on_this_machine(&self) -> bool {
        match self.ip.or(self.host.parse().ok()) {
            Some(ip) => ip.is_loopback(),
            None => self.host == "localhost" || self.is_unix_socket(),
        }
    }

    /// Returns the driver's settings for this server. As in libpq, a Unix socket has no TLS
    /// whatever `sslmode` says.
    fn config(&self, shared: &Config, is_plaintext: bool) -> Config {
        let mut config = shared.clone();
        config.host(&self.host).port(self.port);
        if let Some(ip) = self.ip {
            config.hostaddr(ip);
        }
        config.ssl_mode(if is_plaintext || self.is_unix_socket() {
            SslMode::Disable
        } else {
            SslMode::Require
        });
        config
    }
}

fn parse_value<T: FromStr>(name: &str, value: &str) -> Result<T> {
    value.trim().parse().map_err(|_| parameter_error(name, BAD_VALUE))
}

fn parameter_error(name: &str, problem: &'static str) -> JournalError {
    JournalError::Parameter { name: name.to_owned(), problem }
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    fn first_server(url: &str) -> Config {
        ConnectionSettings::new(url, |_| None).unwrap().servers.remove(0)
    }

    #[test]
    fn tls_is_required_beyond_this_machine_unless_it_is_turned_off() {
        for (address, mode) in [
            ("db.example/j", SslMode::Require),
            ("db.example/j?sslmode=prefer", SslMode::Require),
            ("localhost,db.example/j", SslMode::Require),
            ("localhost/j?host=db.example", SslMode::Require),
            ("localhost/j?hostaddr=192.0.2.1", SslMode::Require),
            ("localhost/j?sslmode=verify-full", SslMode::Require),
            ("localhost/j?sslrootcert=ca.pem", SslMode::Require),
            ("localhost/j?sslrootcert=system", SslMode::Require),
            ("db.example/j?application_name=a&sslmode=disable", SslMode::Disable),
            ("[::1]:5433/j", SslMode::Disable),
        ] {
            let config = first_server(&format!("postgres://me:a?b/c@{address}"));
            assert_eq!(config.get_ssl_mode(), mode, "{address}");
            assert_eq!(config.get_password(), Some(&b"a?b/c"[..]), "{address}");
        }
    }

    #[test]
    fn a_variable_does_not_turn_off_the_tls_that_the_url_asks_for() {
        let variable = |name: &str| (name == "PGSSLMODE").then(|| "disable".to_owned());
        for query in ["ssl=true", "sslmode=require"] {
            let settings = ConnectionSettings::new(&format!("postgres://db/j?{query}"), variable);
            assert_eq!(settings.unwrap().servers[0].get_ssl_mode(), SslMode::Require, "{query}");
        }
    }

    #[test]
    fn the_name_is_verified_unless_verify_ca_comes_with_a_root() {
        for (query, verifies_name) in [
            ("sslmode=verify-ca", true),
            ("sslmode=verify-ca&sslrootcert=system", true),
            ("sslmode=require&sslrootcert=ca.pem", true),
            ("sslmode=verify-ca&sslrootcert=ca.pem", false),
        ] {
            let settings =
                ConnectionSettings::new(&format!("postgres://db/j?{query}"), |_| None).unwrap();
            assert_eq!(settings.verifies_name, verifies_name, "{query}");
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
            let config = first_server(url);
            assert_eq!(config.get_hosts(), [Host::Tcp("db".to_owned())], "{url}");
            assert_eq!(config.get_user(), Some(user), "{url}");
            assert_eq!(config.get_password(), password, "{url}");
        }
    }

    #[test]
    fn a_variable_that_would_lead_psql_elsewhere_is_refused() {
        let with_pgport = |url, port: &str| {
            ConnectionSettings::new(url, |name| (name == "PGPORT").then(|| port.to_owned()))
                .map(drop)
        };
        let error = with_pgport("postgres://db/j", "6432").unwrap_err();
        assert!(error.to_string().contains("the parameter port is missing"), "{error}");
        with_pgport("postgres://db/j", "5432").unwrap();
        with_pgport("postgres://db:5433/j", "6432").unwrap();
    }
}
