//! Company networks: proxies, a private root, and what a gateway may do to an answer.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::{StatusCode, header};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use mandaitor_mock_server::MockServer;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::gateway::{Answer, Gateway};
use crate::support::*;

/// Only the proxy ever sees this name, and it leads everything to the mock.
const HOST: &str = "api.mandaitor.test";

/// A mock that is reached only through a proxy on loopback, over TLS under a private root.
struct Company {
    world: World,
    proxy: SocketAddr,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    root: String,
    _runtime: Runtime,
}

fn private_root() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "A private root");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

impl Company {
    fn start() -> Self {
        let root = private_root();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([HOST.to_owned()]).unwrap().signed_by(&key, &root).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.into());
        let tls = TlsAcceptor::from(Arc::new(config.unwrap()));

        let server = MockServer::builder()
            .public_url(format!("https://{HOST}"))
            .control_token("sesame")
            .start()
            .unwrap();
        let mock = server.address();
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let proxy = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(client, tls.clone(), mock));
            }
        });
        Self { world: World::on(server), proxy, root: root.pem(), _runtime: runtime }
    }

    fn agent(&self, scheme: &str, root: &str) -> User {
        let agent = self.world.agent.clone().behind_proxy(&format!("{scheme}://{}", self.proxy));
        agent.write("root.pem", root);
        agent.with_variable("SSL_CERT_FILE", "root.pem")
    }
}

/// Takes a SOCKS5 handshake (RFC 1928) or a CONNECT, and then ends TLS in front of the mock.
async fn tunnel(mut client: TcpStream, tls: TlsAcceptor, mock: SocketAddr) -> io::Result<()> {
    if client.read_u8().await? == 5 {
        let methods = client.read_u8().await?;
        client.read_exact(&mut vec![0; methods.into()]).await?;
        client.write_all(&[5, 0]).await?;
        client.read_exact(&mut [0; 5 + HOST.len() + 2]).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    } else {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    let mut client = tls.accept(client).await?;
    io::copy_bidirectional(&mut client, &mut TcpStream::connect(mock).await?).await.map(drop)
}

// Elsewhere the system's own store holds the roots, and SSL_CERT_FILE is not read.
#[cfg(target_os = "linux")]
#[test]
fn a_release_is_verified_over_tls_through_an_http_or_a_socks_proxy() {
    let company = Company::start();
    for (scheme, number) in [("http", "10000123"), ("socks5h", "10000127")] {
        let agent = company.agent(scheme, &company.root);
        agent
            .run(&format!("{RELEASE}{number}"))
            .exits(0)
            .says(&format!("verified, signed by did:web:{HOST}:v1"));
    }
}

#[test]
fn under_another_root_nothing_is_sent() {
    let company = Company::start();
    company.agent("http", &private_root().pem()).run("doctor").exits(5).says("certificate");
    assert!(company.world.log().is_empty());
}

fn release_through(rewrite: fn(&mut Answer)) -> Ran {
    let (world, gateway) = Gateway::start();
    gateway.rewrite(rewrite);
    world.agent.run(&format!("{RELEASE}10000123"))
}

#[test]
fn a_gateway_is_asked_not_to_compress_or_to_cache() {
    let ran = release_through(|answer| {
        let asked = [header::ACCEPT_ENCODING, header::CACHE_CONTROL]
            .map(|name| answer.request_headers.get(name));
        if asked.map(|value| value.and_then(|it| it.to_str().ok()))
            != [Some("identity"), Some("no-cache")]
        {
            answer.body.clear();
        }
    });
    ran.exits(0);
}

#[test]
fn gzip_is_read_all_the_same() {
    let ran = release_through(|answer| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&answer.body).unwrap();
        answer.body = encoder.finish().unwrap();
        answer.headers.insert(header::CONTENT_ENCODING, "gzip".parse().unwrap());
    });
    ran.exits(0);
}

#[test]
fn deflate_is_read_all_the_same() {
    let ran = release_through(|answer| {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&answer.body).unwrap();
        answer.body = encoder.finish().unwrap();
        answer.headers.insert(header::CONTENT_ENCODING, "deflate".parse().unwrap());
    });
    ran.exits(0);
}

#[test]
fn any_other_coding_is_named() {
    let ran = release_through(|answer| {
        answer.body.reverse();
        answer.headers.insert(header::CONTENT_ENCODING, "br".parse().unwrap());
    });
    ran.exits(1).says("a gateway compressed it with br");
}

#[test]
fn a_transformed_answer_is_read() {
    let ran = release_through(|answer| {
        let json: serde_json::Value = serde_json::from_slice(&answer.body).unwrap();
        answer.body = format!("\u{feff}{json:#}\r\n").into();
        answer.headers.clear();
        if answer.status == StatusCode::OK {
            answer.status = StatusCode::NON_AUTHORITATIVE_INFORMATION;
        }
    });
    ran.exits(0);
}
