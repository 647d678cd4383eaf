//! Starting and stopping the server.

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

/// The port of `mandaitor mock serve`.
pub const DEFAULT_PORT: u16 = 7447;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// A running mock. It stops when it is dropped, and dereferences to its default [`MockTenant`].
///
/// It serves from threads of its own, so a test may block while it runs.
pub struct MockServer {
    tenant: MockTenant,
    service: Arc<Service>,
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// Configures a [`MockServer`].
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
    /// The address to listen on; `127.0.0.1` by default. Any but loopback needs a
    /// [`control_token`](Self::control_token).
    pub fn host(mut self, host: IpAddr) -> Self {
        self.host = Some(host);
        self
    }

    /// The port. Unless set, or set to 0, it is the data folder's last one, or else a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// The port to take, instead of a free one, when neither the caller nor the data folder names
    /// one.
    pub fn default_port(mut self, port: u16) -> Self {
        self.default_port = port;
        self
    }

    /// The scheme, host and port that clients reach it by. The issuer's DID follows from it. Unless
    /// it is set, a mock beyond loopback answers under whatever name and port it is called by.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.public_url = Some(url.into());
        self
    }

    /// A secret that the control routes, the console and sign-in then demand.
    pub fn control_token(mut self, token: impl Into<SecretString>) -> Self {
        self.control_token = Some(token.into());
        self
    }

    /// Keeps everything in this folder, so that a restart goes on where the last run stopped.
    pub fn data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(folder.into());
        self
    }

    /// How many threads serve; 2 by default.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// How long a client may stall or stay idle before its connection is closed; 30 s by default.
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        self.client_timeout = Some(timeout);
        self
    }

    /// Starts the server. It takes connections when this returns.
    ///
    /// The first start in a process makes RSA keys, which blocks for about a tenth of a second.
    pub fn start(self) -> Result<MockServer, MockError> {
        let host = self.host.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let token = self.control_token.map(|token| token.expose_secret().to_owned());
        let token = token.filter(|token| !token.is_empty());
        let unguarded = MockError::Exposed("a control token: set MANDAITOR_MOCK_TOKEN");
        if !host.is_loopback() && token.is_none() {
            return Err(unguarded);
        }

        let disk = self.data_dir.as_deref().map(Disk::open).transpose()?.map(Arc::new);
        let stored = disk.as_ref().map(|disk| disk.server()).transpose()?.flatten();
        let port = self.port.filter(|&port| port != 0).or(stored.as_ref().map(|it| it.port));
        let (listener, address) =
            listen(SocketAddr::new(host, port.or(self.port).unwrap_or(self.default_port)))?;
        let keys = match (&stored, &disk) {
            (Some(stored), _) => Keys::restore(&stored.keys)?,
            (None, Some(_)) => Keys::generate()?,
            (None, None) => Keys::of_this_process()?,
        };
        let site = Site::new(address, self.public_url.as_deref(), keys.clone())?;
        if !is_loopback(site.base_url.url()) && token.is_none() {
            return Err(unguarded);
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
        let client_timeout = self.client_timeout.unwrap_or(CLIENT_TIMEOUT);
        let running = spawn(listener, service.clone(), self.threads.unwrap_or(2), client_timeout)
            .map_err(MockError::Runtime)?;
        Ok(MockServer { tenant, service, address, running: Some(running) })
    }
}

impl MockServer {
    /// A server in memory, on a free loopback port, with the fixture ready.
    pub async fn start() -> Result<Self, MockError> {
        Self::builder().start()
    }

    /// Starts to configure a server.
    pub fn builder() -> MockServerBuilder {
        MockServerBuilder::default()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Another tenant with a fixture, clock, settings and faults of its own.
    pub fn new_tenant(&self) -> Result<MockTenant, MockError> {
        MockTenant::new(self.service.add_tenant(false)?, &self.service.site)
    }

    /// Another tenant that has only its people and its API key.
    pub fn empty_tenant(&self) -> Result<MockTenant, MockError> {
        MockTenant::new(self.service.add_tenant(true)?, &self.service.site)
    }

    /// A tenant by its id.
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
    /// Waits for the threads, so that the port is free afterwards.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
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

fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), MockError> {
    let listen = || {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    listen().map_err(|source| MockError::Listen { address, source })
}

fn spawn(
    listener: TcpListener,
    service: Arc<Service>,
    threads: usize,
    client_timeout: Duration,
) -> std::io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.max(1))
        .enable_all()
        .build()?;
    let (stop, stopped) = oneshot::channel::<()>();
    let listener = {
        let _inside = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    runtime.spawn(serve(listener, service, client_timeout));
    // A runtime must not be dropped inside another, such as the test's own.
    let owner =
        std::thread::Builder::new().spawn(move || drop((stopped.blocking_recv(), runtime)))?;
    Ok((stop, owner))
}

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
