//! A client whose calls share a few HTTP/2 connections. kube's own speaks only HTTP/1.1, where each open call takes a
//! connection, and 70 KB with it.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Builder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{ConfigExt, RustlsTlsError};
use kube::{Client, Config};
use parking_lot::Mutex;
use tower::{BoxError, Layer};

/// An API server allows 100.
const CALLS_ON_A_CONNECTION: u32 = 64;
/// How far the server may be ahead of one reader. A connection has room for all, so no reader can hold up another.
const WINDOW_BYTES: u32 = 256 << 10;
/// Without a ping, new calls would go on using a connection whose other end has vanished.
const PING_EVERY: Duration = Duration::from_secs(30);

/// It ignores `config.proxy_url`, and sends no token. With a server that lacks HTTP/2, it speaks HTTP/1.1.
pub fn connect(config: &Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Or a request's second frame would wait some 40 ms for the first to be acknowledged.
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| kube::Error::RustlsTls(RustlsTlsError::InvalidServerName(error)))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connector = tls.enable_http1().enable_http2().wrap_connector(tcp);

    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).http2_keep_alive_interval(PING_EVERY);
    builder.http2_initial_stream_window_size(WINDOW_BYTES);
    builder.http2_initial_connection_window_size(WINDOW_BYTES * CALLS_ON_A_CONNECTION);
    let connections = Arc::new(Mutex::new(Connections(Vec::new())));
    let send = tower::service_fn(move |request| {
        let connection = connections.lock().with_room(|| builder.build(connector.clone()));
        async move {
            let response = connection.request(request).await?;
            Ok::<_, BoxError>(response.map(|body| {
                // The call counts for as long as its body lives.
                body.map_frame(move |frame| {
                    let _counted = &connection;
                    frame
                })
            }))
        }
    });
    let service = config.base_uri_layer().layer(send);
    Ok(Client::new(service, &config.default_namespace))
}

/// Each open call holds a reference to its connection.
struct Connections<T>(Vec<Arc<T>>);

impl<T> Connections<T> {
    fn with_room(&mut self, open: impl FnOnce() -> T) -> Arc<T> {
        let has_room = |connection: &&Arc<T>| Arc::strong_count(connection) <= CALLS_ON_A_CONNECTION as usize;
        self.0.iter().find(has_room).cloned().unwrap_or_else(|| self.0.push_mut(Arc::new(open())).clone())
    }
}

#[test]
fn a_connection_is_opened_only_when_the_others_are_full() {
    let mut connections = Connections(Vec::new());
    let mut calls: Vec<Arc<usize>> = (0..130).map(|call| connections.with_room(|| call)).collect();
    assert_eq!([0, 63, 64, 127, 128].map(|call| *calls[call]), [0, 0, 64, 64, 128]);
    calls.remove(70);
    assert_eq!(*connections.with_room(|| 999), 64);
}
