//! A pool of connections to PostgreSQL. Each new connection goes to the first of the URL's servers
//! that responds.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use deadpool::managed::{
    Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult,
};
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::{is_out_of_connections, timeout_error, to_journal_error};
use super::settings::ConnectionSettings;
use super::tls;
use crate::JournalError;
use crate::journal::store::{DEFAULT_TIMEOUT, Result};
use crate::sync::lock;

const MAX_CONNECTIONS: usize = 8;
/// A connection that has been unused for this long is closed when the pool is next used, which
/// frees its slot on the server for another process.
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
const PAUSE_WHEN_SERVER_IS_FULL: Duration = Duration::from_millis(50);
/// The default timeout for each server if the URL names several. It is short enough to leave time
/// for the others within one call.
const MULTI_HOST_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// With several servers, a longer `connect_timeout` would use up a call's time on the first one.
const MAX_MULTI_HOST_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For this long after a server has failed to respond, it is tried after all the others.
const HUNG_SERVER_PENALTY: Duration = Duration::from_secs(30);

pub(super) struct ConnectionPool(Pool<ConnectionManager>);

pub(super) struct PostgresConnection {
    pub client: Client,
    /// The task that does the connection's I/O. It is aborted on drop, because it would wait
    /// forever for a server that hangs.
    task: AbortHandle,
}

/// Opens connections for the pool.
pub(super) struct ConnectionManager {
    settings: ConnectionSettings,
    /// `None` if no server needs it.
    tls: Option<MakeRustlsConnect>,
    /// For each server, when connecting to it last timed out.
    hung_at: Mutex<Vec<Option<Instant>>>,
}

impl ConnectionPool {
    /// Sets up the pool, without opening a connection.
    pub fn new(url: &str) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let settings = ConnectionSettings::new(url, variable)?;
        let needs_tls = settings.servers.iter().any(|it| it.get_ssl_mode() != SslMode::Disable);
        let tls =
            if needs_tls { Some(MakeRustlsConnect::new(tls::config(&settings)?)) } else { None };
        let hung_at = Mutex::new(vec![None; settings.servers.len()]);
        // Reusing the most recent connection lets the surplus ones go idle and be closed.
        let pool = Pool::builder(ConnectionManager { settings, tls, hung_at })
            .max_size(MAX_CONNECTIONS)
            .queue_mode(QueueMode::Lifo);
        let pool =
            pool.build().map_err(|_| JournalError::Location("its connections cannot be set up"))?;
        Ok(Self(pool))
    }

    /// Returns an idle or new connection. If the server has no free slot, this retries until a slot
    /// or one of the pool's own connections is free, or `timeout` passes.
    pub async fn get(&self, timeout: Duration) -> Result<Object<ConnectionManager>> {
        self.0.retain(|_, metrics| metrics.last_used() < MAX_IDLE_TIME);
        let mut failure = timeout_error();
        let get = async {
            loop {
                match self.0.get().await {
                    Ok(connection) => return Ok(connection),
                    Err(PoolError::Backend(Some(error))) if is_out_of_connections(&error) => {
                        failure = to_journal_error(error)
                    }
                    Err(PoolError::Backend(Some(error))) => return Err(to_journal_error(error)),
                    Err(_) => return Err(timeout_error()),
                }
                tokio::time::sleep(PAUSE_WHEN_SERVER_IS_FULL).await;
            }
        };
        tokio::time::timeout(timeout, get).await.unwrap_or(Err(failure))
    }

    /// Closes all idle connections. Whatever broke one connection has usually broken these too.
    pub fn close_idle(&self) {
        self.0.retain(|_, _| false);
    }
}

impl Manager for ConnectionManager {
    type Type = PostgresConnection;
    /// `None` if the last server that was tried did not respond in time.
    type Error = Option<tokio_postgres::Error>;

    async fn create(&self) -> std::result::Result<PostgresConnection, Self::Error> {
        let servers = &self.settings.servers;
        let timeout = match (self.settings.connect_timeout, servers.len()) {
            (Some(timeout), 1) => timeout,
            (None, 1) => DEFAULT_TIMEOUT,
            (Some(timeout), _) => timeout.min(MAX_MULTI_HOST_CONNECT_TIMEOUT),
            (None, _) => MULTI_HOST_CONNECT_TIMEOUT,
        };
        let mut last_error = None;
        for index in self.order() {
            match tokio::time::timeout(timeout, self.open(&servers[index], timeout)).await {
                Ok(Ok(connection)) => return Ok(connection),
                // As in libpq, an error from a server ends the search, unless that server is
                // starting or stopping.
                Ok(Err(error))
                    if error.code().is_some_and(|it| *it != SqlState::CANNOT_CONNECT_NOW) =>
                {
                    return Err(Some(error));
                }
                Ok(Err(error)) => last_error = Some(error),
                Err(_) => {
                    lock(&self.hung_at)[index] = Some(Instant::now());
                    last_error = None;
                }
            }
        }
        Err(last_error)
    }

    async fn recycle(
        &self,
        connection: &mut PostgresConnection,
        _: &Metrics,
    ) -> RecycleResult<Self::Error> {
        if connection.client.is_closed() {
            Err(RecycleError::message("it is closed"))
        } else {
            Ok(())
        }
    }
}

impl ConnectionManager {
    /// Returns the indices of the servers, in the order in which to try them.
    fn order(&self) -> Vec<usize> {
        let mut order = (0..self.settings.servers.len()).collect::<Vec<_>>();
        if self.settings.is_order_random {
            fastrand::shuffle(&mut order);
        }
        let hung_at = lock(&self.hung_at);
        order.sort_by_key(|index| {
            hung_at[*index].is_some_and(|at| at.elapsed() < HUNG_SERVER_PENALTY)
        });
        order
    }

    async fn open(
        &self,
        server: &Config,
        timeout: Duration,
    ) -> std::result::Result<PostgresConnection, tokio_postgres::Error> {
        let mut server = server.clone();
        // The driver applies this timeout to each IP address of the host, so halving it leaves time
        // to try another address.
        server.connect_timeout(timeout / 2);
        let (client, task) = match &self.tls {
            Some(tls) => {
                let (client, io) = server.connect(tls.clone()).await?;
                (client, tokio::spawn(io))
            }
            None => {
                let (client, io) = server.connect(NoTls).await?;
                (client, tokio::spawn(io))
            }
        };
        Ok(PostgresConnection { client, task: task.abort_handle() })
    }
}

impl Drop for PostgresConnection {
    fn drop(&mut self) {
        self.task.abort();
    }
}
