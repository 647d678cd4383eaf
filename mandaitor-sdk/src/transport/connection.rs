//! [`Connection`]: the HTTP settings that users choose, and the reqwest clients built from them.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, redirect};
use url::Url;

use super::{BaseUrl, RetryPolicy, is_loopback};
use crate::{Clock, ConfigError};

type AdjustClient = dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync;

/// The API's address, and the settings for reaching it. Clones share their open connections.
#[derive(Clone)]
pub struct Connection {
    pub(crate) base_url: BaseUrl,
    pub(crate) timeout: Duration,
    pub(crate) retry: RetryPolicy,
    pub(crate) clock: Clock,
    adjust: Option<Arc<AdjustClient>>,
    /// One client for each [`Route`], built on first use.
    clients: Arc<[OnceLock<Result<Client, ConfigError>>; 4]>,
}

/// The kinds of destination, which need different settings for proxies and root certificates.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    PlainLoopback,
    TlsLoopback,
    PlainNetwork,
    TlsNetwork,
}

impl Connection {
    /// Creates a connection with a 30 s timeout and the default [`RetryPolicy`]. Nothing is opened
    /// until the first call.
    pub fn new(base_url: BaseUrl) -> Self {
        Self {
            base_url,
            timeout: Duration::from_secs(30),
            retry: RetryPolicy::default(),
            clock: Clock::system(),
            adjust: None,
            clients: Arc::default(),
        }
    }

    /// Sets how long one attempt of a call may take.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how often a failed call is retried, and after what pauses.
    pub fn retry(mut self, retry: RetryPolicy) -> Self {
        self.retry = retry;
        self
    }

    /// Sets the clock that is used for pauses and deadlines.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Customizes the reqwest client, for example to set a proxy or your own root certificates.
    ///
    /// Whatever `adjust` sets, redirects are never followed, and loopback is never reached through
    /// a proxy.
    pub fn http(
        mut self,
        adjust: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.adjust = Some(Arc::new(adjust));
        self.clients = Arc::default();
        self
    }

    /// Returns the API's base URL.
    pub fn base_url(&self) -> &BaseUrl {
        &self.base_url
    }

    fn build(&self, route: Route) -> Result<Client, ConfigError> {
        let user_agent = concat!("mandaitor-sdk-rust/", env!("CARGO_PKG_VERSION"));
        let mut builder = Client::builder().user_agent(user_agent);
        if let Some(adjust) = &self.adjust {
            builder = adjust(builder);
        }
        // Where no TLS is used, do not load the system's root certificates.
        if route == Route::PlainLoopback || (route == Route::PlainNetwork && !has_tls_proxy()) {
            builder = builder.tls_certs_only([]);
        }
        if matches!(route, Route::PlainLoopback | Route::TlsLoopback) {
            builder = builder.no_proxy();
        }
        let built = builder.redirect(redirect::Policy::none()).build();
        built.map_err(|error| ConfigError::Http(Arc::new(error)))
    }
}

fn has_tls_proxy() -> bool {
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].map(std::env::var);
    proxies.into_iter().flatten().any(|proxy| proxy.starts_with("https:"))
}

/// Returns the reqwest client for calls to `url`. The client is built on first use, because loading
/// the system's root certificates is slow, and fails on a system that has none.
pub fn http_client<'a>(connection: &'a Connection, url: &Url) -> Result<&'a Client, ConfigError> {
    let route = match (is_loopback(url), url.scheme()) {
        (true, "http") => Route::PlainLoopback,
        (true, _) => Route::TlsLoopback,
        (false, "http") => Route::PlainNetwork,
        (false, _) => Route::TlsNetwork,
    };
    connection.clients[route as usize]
        .get_or_init(|| connection.build(route))
        .as_ref()
        .map_err(Clone::clone)
}

impl Default for Connection {
    fn default() -> Self {
        Self::new(BaseUrl::default())
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("base_url", &self.base_url)
            .field("timeout", &self.timeout)
            .field("retry", &self.retry)
            .finish_non_exhaustive()
    }
}
