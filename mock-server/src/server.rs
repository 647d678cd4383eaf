//! Starts and stops the server. The server runs on a Tokio runtime of its own, and passes every
//! request to `middleware::handle`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mandaitor_sdk::internal::is_loopback;
use mandaitor_sdk::secrecy::{ExposeSecret, SecretString};
use tokio::sync::oneshot;
use tokio_io_timeout::TimeoutWriter;

use crate::keys::Keys;
use crate::listener::{accept, http1_server};
use crate::service::Service;
use crate::site::Site;
use crate::store::{Disk, ServerRecord};
use crate::{MockError, MockTenant, middleware};

/// The port that `mandaitor mock serve` listens on by default. [`MockServer::start`] uses a free
/// port instead.
pub const DEFAULT_PORT: u16 = 7447;
const DEFAULT_CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_THREADS: usize = 2;

/// A running mock server, which stops when it is dropped.
///
/// The server dereferences to its default [`MockTenant`], so `mock.agent()` returns a client for
/// that tenant's agent. Tests that share a server can each call [`new_tenant`](Self::new_tenant).
///
/// The server runs on threads of its own, so a test may block while it runs.
pub struct MockServer {
    tenant: MockTenant,
    service: Arc<Service>,
    address: SocketAddr,
    /// `None` only while the server is being dropped.
    runtime: Option<RuntimeThread>,
}

/// The thread that owns the server's runtime.
struct RuntimeThread {
    /// Dropping this sender makes the thread shut the runtime down.
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

/// Configures a [`MockServer`]. Get a builder from [`MockServer::builder`], and finish with
/// [`start`](Self::start).
#[derive(Clone, Debug, Default)]
pub struct MockServerBuilder {
    host: Option<IpAddr>,
    port: Option<u16>,
    default_port: u16,
    public_url: Option<String>,
    control_token: Option<SecretString>,
    data_dir: Option<PathBuf>,
    threads: Option<usize>,
    client_timeout: Option<Duration>,
}

impl MockServerBuilder {
    /// Sets the IP address to listen on, which is `127.0.0.1` by default.
    ///
    /// An address other than loopback requires a [`control_token`](Self::control_token).
    pub fn host(mut self, host: IpAddr) -> Self {
        self.host = Some(host);
        self
    }

    /// Sets the port to listen on.
    ///
    /// With port 0, the server reuses the port that is saved in its [data folder](Self::data_dir),
    /// or picks a free port if none is saved.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Sets the port to listen on if [`port`](Self::port) is not called and no data folder has a
    /// saved port. By default the server then picks a free port.
    pub fn default_port(mut self, port: u16) -> Self {
        self.default_port = port;
        self
    }

    /// Sets the scheme, host and port at which clients reach the server, such as
    /// `http://mock:7447`. The DID of the receipts' issuer is derived from this URL.
    ///
    /// A host other than loopback requires a [`control_token`](Self::control_token). Without a
    /// public URL, a server that listens beyond loopback accepts any `Host` header.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.public_url = Some(url.into());
        self
    }

    /// Sets a secret that callers must present to use the control routes under `/_mock`, the
    /// console and the pages at which people sign in. `/_mock/health` is exempt. An empty token
    /// counts as no token.
    pub fn control_token(mut self, token: impl Into<SecretString>) -> Self {
        self.control_token = Some(token.into());
        self
    }

    /// Saves the server's tenants, keys and port in `folder`, so that a restart continues where the
    /// last run stopped. By default everything is kept in memory.
    pub fn data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(folder.into());
        self
    }

    /// Sets the number of threads that serve requests, which is 2 by default and at least 1.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Sets how long a client may stall or stay idle before the server closes its connection. The
    /// default is 30 seconds.
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        self.client_timeout = Some(timeout);
        self
    }

    /// Starts the server, which accepts connections as soon as this method returns.
    ///
    /// The first start in a process, and the first in a new data folder, generates RSA keys. That
    /// blocks for about a tenth of a second.
    ///
    /// # Errors
    ///
    /// Fails if the address is in use, if the public URL is not valid, if the server would be
    /// reachable beyond loopback with no control token, or if the data folder cannot be used.
    /// [`MockError`] has a variant for each case.
    pub fn start(self) -> Result<MockServer, MockError> {
        let host = self.host.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let token = self.control_token.as_ref().map(|token| token.expose_secret().to_owned());
        let token = token.filter(|token| !token.is_empty());
        let token_required = MockError::Exposed("a control token: set MANDAITOR_MOCK_TOKEN");
        if !host.is_loopback() && token.is_none() {
            return Err(token_required);
        }

        let disk = match &self.data_dir {
            Some(folder) => Some(Arc::new(Disk::open(folder)?)),
            None => None,
        };
        let stored = match &disk {
            Some(disk) => disk.load_server()?,
            None => None,
        };
        let port = self.choose_port(stored.as_ref().map(|stored| stored.port));
        let (listener, address) = listen(SocketAddr::new(host, port))?;
        let keys = match (&stored, &disk) {
            (Some(stored), _) => Keys::restore(&stored.keys)?,
            (None, Some(_)) => Keys::generate()?,
            (None, None) => Keys::shared()?,
        };
        let site = Site::new(address, self.public_url.as_deref(), keys.clone())?;
        if !is_loopback(site.base_url.url()) && token.is_none() {
            return Err(token_required);
        }
        let default_id = stored.as_ref().map(|stored| stored.default_tenant.as_str());
        let service = Arc::new(Service::open(site, token, disk.clone(), default_id)?);
        if let Some(disk) = disk {
            let default_tenant = service.default_tenant.id.clone();
            disk.save_server(&ServerRecord {
                port: address.port(),
                default_tenant,
                keys: keys.to_stored()?,
            })?;
        }

        let tenant = MockTenant::new(service.default_tenant.clone(), &service.site)?;
        let client_timeout = self.client_timeout.unwrap_or(DEFAULT_CLIENT_TIMEOUT);
        let threads = self.threads.unwrap_or(DEFAULT_THREADS);
        let runtime = spawn_runtime(listener, service.clone(), threads, client_timeout)
            .map_err(MockError::Runtime)?;
        Ok(MockServer { tenant, service, address, runtime: Some(runtime) })
    }

    /// Returns the port to bind. For port 0, the operating system picks a free one.
    fn choose_port(&self, stored_port: Option<u16>) -> u16 {
        match self.port {
            None => stored_port.unwrap_or(self.default_port),
            Some(0) => stored_port.unwrap_or(0),
            Some(port) => port,
        }
    }
}

impl MockServer {
    /// Starts a server on a free loopback port, with its data in memory and the
    /// [`Fixture`](crate::Fixture) in its default tenant.
    ///
    /// This is short for `MockServer::builder().start()`. See [`MockServerBuilder::start`] for the
    /// errors.
    pub async fn start() -> Result<Self, MockError> {
        Self::builder().start()
    }

    /// Returns a builder for a server with other settings than those of [`start`](Self::start).
    pub fn builder() -> MockServerBuilder {
        MockServerBuilder::default()
    }

    /// Returns the address that the server listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Adds a tenant that has its own fixture, clock, settings and faults.
    pub fn new_tenant(&self) -> Result<MockTenant, MockError> {
        MockTenant::new(self.service.add_tenant(false)?, &self.service.site)
    }

    /// Adds a tenant that has only an approver, an administrator and an API key. It has no agent,
    /// mandate or sandbox.
    pub fn empty_tenant(&self) -> Result<MockTenant, MockError> {
        MockTenant::new(self.service.add_tenant(true)?, &self.service.site)
    }

    /// Returns the tenant with this id, or [`MockError::Refused`] if the server has no such tenant.
    pub fn tenant(&self, tenant_id: &str) -> Result<MockTenant, MockError> {
        MockTenant::new(self.service.tenant(tenant_id)?, &self.service.site)
    }
}

impl Deref for MockServer {
    type Target = MockTenant;

    fn deref(&self) -> &MockTenant {
        &self.tenant
    }
}

impl Drop for MockServer {
    /// Stops the server and waits for its threads, so that the port is free afterwards.
    fn drop(&mut self) {
        if let Some(RuntimeThread { stop, thread }) = self.runtime.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

impl fmt::Debug for MockServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockServer").field("address", &self.address).finish_non_exhaustive()
    }
}

/// Binds `address`, and returns the listener with the address that it was actually given.
fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), MockError> {
    let bind = || {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bind().map_err(|source| MockError::Listen { address, source })
}

fn spawn_runtime(
    listener: TcpListener,
    service: Arc<Service>,
    threads: usize,
    client_timeout: Duration,
) -> std::io::Result<RuntimeThread> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.max(1))
        .enable_all()
        .build()?;
    let (stop, stopped) = oneshot::channel::<()>();
    let listener = {
        let _runtime_context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    runtime.spawn(serve(listener, service, client_timeout));
    // Tokio panics if a runtime is dropped inside another runtime, such as the test's own. So a
    // plain thread owns this runtime and drops it.
    let thread = std::thread::Builder::new().spawn(move || {
        stopped.blocking_recv().ok();
        drop(runtime);
    })?;
    Ok(RuntimeThread { stop, thread })
}

/// Accepts connections until the runtime shuts down, and serves each in a task of its own.
async fn serve(listener: tokio::net::TcpListener, service: Arc<Service>, client_timeout: Duration) {
    loop {
        let stream = accept(&listener).await;
        let service = service.clone();
        let handler =
            service_fn(move |request| middleware::handle(service.clone(), client_timeout, request));
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(client_timeout));
        let connection =
            http1_server(client_timeout).serve_connection(TokioIo::new(Box::pin(stream)), handler);
        tokio::spawn(connection);
    }
}
