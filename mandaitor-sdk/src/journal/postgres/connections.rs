//! A pool of connections to the first of the URL's servers that answers.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use deadpool::managed::{
    Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult,
};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::{failed, is_shortage, no_answer};
use super::settings::Settings;
use super::tls;
use crate::JournalError;
use crate::journal::store::{PATIENCE, Result};
use crate::sync::lock;

const MOST_CONNECTIONS: usize = 8;
/// After this long unused, a connection is closed, so that another process can have its place.
const LONGEST_IDLE_TIME: Duration = Duration::from_secs(60);
const PAUSE_IN_A_SHORTAGE: Duration = Duration::from_millis(50);
/// It leaves the other servers time within one call.
const TIMEOUT_AMONG_SEVERAL: Duration = Duration::from_secs(3);
/// For this long after it has hung, a server is tried last.
const TIME_AT_THE_BACK: Duration = Duration::from_secs(30);

pub(super) struct Connections(Pool<Connector>);

pub(super) struct Connection {
    pub client: Client,
    /// It does the connection's I/O, and would wait for ever for a server that hangs.
    task: AbortHandle,
}

pub(super) struct Connector {
    settings: Settings,
    /// `None` if no server needs it.
    tls: Option<MakeRustlsConnect>,
    /// For each server, when it last gave no answer.
    hung_at: Mutex<Vec<Option<Instant>>>,
}

impl Connections {
    /// Nothing is opened yet.
    pub fn new(url: &str) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let settings = Settings::new(url, variable)?;
        let needs_tls = settings.servers.iter().any(|it| it.get_ssl_mode() != SslMode::Disable);
        let tls =
            if needs_tls { Some(MakeRustlsConnect::new(tls::config(&settings)?)) } else { None };
        let hung_at = Mutex::new(vec![None; settings.servers.len()]);
        // Taking the connection that was used last lets those that are not needed become idle.
        let pool = Pool::builder(Connector { settings, tls, hung_at })
            .max_size(MOST_CONNECTIONS)
            .queue_mode(QueueMode::Lifo);
        Ok(Self(
            pool.build().map_err(|_| JournalError::Location("its connections cannot be set up"))?,
        ))
    }

    /// If the server has no connection to spare, it waits for one, which may be one of this pool's.
    pub async fn get(&self, patience: Duration) -> Result<Object<Connector>> {
        self.0.retain(|_, metrics| metrics.last_used() < LONGEST_IDLE_TIME);
        let mut failure = no_answer();
        let get = async {
            loop {
                match self.0.get().await {
                    Ok(connection) => return Ok(connection),
                    Err(PoolError::Backend(Some(error))) if is_shortage(&error) => {
                        failure = failed(error)
                    }
                    Err(PoolError::Backend(Some(error))) => return Err(failed(error)),
                    Err(_) => return Err(no_answer()),
                }
                tokio::time::sleep(PAUSE_IN_A_SHORTAGE).await;
            }
        };
        timeout(patience, get).await.unwrap_or(Err(failure))
    }

    /// What has cut one connection off has usually cut off the idle ones too.
    pub fn close_idle(&self) {
        self.0.retain(|_, _| false);
    }
}

impl Manager for Connector {
    type Type = Connection;
    /// `None` if the last server gave no answer in time.
    type Error = Option<tokio_postgres::Error>;

    async fn create(&self) -> std::result::Result<Connection, Self::Error> {
        let servers = &self.settings.servers;
        let default_timeout = if servers.len() > 1 { TIMEOUT_AMONG_SEVERAL } else { PATIENCE };
        let patience = self.settings.connect_timeout.unwrap_or(default_timeout);
        let mut last_error = None;
        for index in self.order() {
            match timeout(patience, self.open(&servers[index], patience)).await {
                Ok(Ok(connection)) => return Ok(connection),
                // As in libpq, a server's refusal stands, unless it is starting or stopping.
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
        connection: &mut Connection,
        _: &Metrics,
    ) -> RecycleResult<Self::Error> {
        if connection.client.is_closed() {
            Err(RecycleError::message("it is closed"))
        } else {
            Ok(())
        }
    }
}

impl Connector {
    /// The indices of the servers, in the order in which they are tried.
    fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.settings.servers.len());
        if self.settings.is_order_random {
            fastrand::shuffle(&mut order);
        }
        let hung_at = lock(&self.hung_at);
        order
            .sort_by_key(|index| hung_at[*index].is_some_and(|at| at.elapsed() < TIME_AT_THE_BACK));
        order
    }

    async fn open(
        &self,
        server: &Config,
        patience: Duration,
    ) -> std::result::Result<Connection, tokio_postgres::Error> {
        // The driver applies this to each of a name's addresses, so half leaves time for a second.
        let mut server = server.clone();
        server.connect_timeout(patience / 2);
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
        Ok(Connection { client, task: task.abort_handle() })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}
