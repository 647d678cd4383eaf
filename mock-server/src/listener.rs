//! Accepts HTTP connections, for the mock and for `mandaitor mcp --http`.

use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::TokioTimer;
use tokio::net::{TcpListener, TcpStream};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// Waits for the next connection. This is cancel safe: dropping the future loses no connection.
///
/// A failure to accept does not stop the server. It most likely means that the process has run out
/// of file descriptors, and some will come free.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                stream.set_nodelay(true).ok();
                return stream;
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}

/// Returns a server that closes a connection unless each request's headers arrive within `timeout`.
pub fn http1_server(timeout: Duration) -> http1::Builder {
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(timeout);
    server
}
