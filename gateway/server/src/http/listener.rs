//! Accepts connections, for either listener, and holds them to their limits.

use std::convert::Infallible;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::pace::Paced;
use super::reply::Response;
use super::tls::Certificate;
use crate::Service;

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// It bounds a request's head.
const BUFFER_BYTES: usize = 64 << 10;
const FULL: &str = "The gateway is at its limit of connections. Try again shortly\n";

pub trait Site: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
        from: IpAddr,
    ) -> impl Future<Output = Response> + Send;
}

/// Takes the port. It needs no runtime, so it can be done before anything else is started.
pub fn bind(address: SocketAddr) -> std::io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub async fn accept(
    service: Arc<Service>,
    listener: TcpListener,
    tls: Option<Arc<Certificate>>,
    max_connections: usize,
    site: impl Site,
) {
    let (site, places) = (Arc::new(site), Arc::new(Semaphore::new(max_connections)));
    loop {
        let accepted = listener.accept().await;
        match (accepted, Arc::clone(&places).try_acquire_owned()) {
            (Ok((stream, from)), Ok(place)) => {
                let (own, site, tls) = (
                    Arc::clone(&service),
                    Arc::clone(&site),
                    tls.as_ref().map(|tls| tls.acceptor()),
                );
                service.tasks.spawn(async move {
                    let (_place, from, _) =
                        (place, from.ip().to_canonical(), stream.set_nodelay(true));
                    let Some(tls) = tls else { return converse(&own, stream, &*site, from).await };
                    // Boxed, so that a plain connection does not carry its size.
                    let secured = async {
                        if let Some(Ok(Ok(stream))) = own
                            .draining
                            .run_until_cancelled(timeout(
                                own.limits.header_timeout,
                                tls.accept(stream),
                            ))
                            .await
                        {
                            converse(&own, stream, &*site, from).await;
                        }
                    };
                    Box::pin(secured).await;
                });
            }
            (Ok((stream, _)), Err(_)) => drop(turn_away(stream, tls.is_some())),
            // Most likely out of file descriptors, which passes.
            (Err(error), _) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// It must cost next to nothing, so there is no handshake for it, and no waiting.
fn turn_away(stream: TcpStream, is_tls: bool) -> std::io::Result<()> {
    let head = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\ncontent-length: {}",
        FULL.len()
    );
    if is_tls {
        Ok(())
    } else {
        stream.into_std()?.write_all(format!("{head}\r\n\r\n{FULL}").as_bytes())
    }
}

async fn converse(
    service: &Service,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    site: &impl Site,
    from: IpAddr,
) {
    let (stream, phase) = Paced::new(stream, service.limits.header_timeout);
    let phase = &phase;
    let route = service_fn(|request| {
        phase.set_serving(true);
        async move {
            let response = site.answer(request, from).await;
            phase.set_serving(false);
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(service.limits.idle_timeout)
        .max_buf_size(BUFFER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), route));
    // A token of its own keeps connections from contending for the shared one at each wake-up.
    if service.draining.child_token().run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
