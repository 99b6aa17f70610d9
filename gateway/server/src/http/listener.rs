//! Accepts connections, for either listener, and holds them to their limits.

use std::convert::Infallible;
use std::error::Error;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::pace::PacedStream;
use super::reply;
use super::tls::Certificate;
use crate::Service;

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(1);
const MAX_BACKLOG: usize = 4096;
/// The size of a connection's read buffer, which bounds a request's head.
const BUFFER_BYTES: usize = 64 << 10;
const AT_LIMIT: &str = "The gateway is at its limit of connections. Try again shortly\n";

/// What a listener serves.
pub trait RequestHandler: Send + Sync + 'static {
    type Body: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static;
    /// What it keeps for each connection.
    type Connection: Default + Send + Sync;

    fn handle(
        &self,
        request: Request<Incoming>,
        from: IpAddr,
        connection: &Self::Connection,
    ) -> impl Future<Output = Response<Self::Body>> + Send;
}

/// Takes the port. It needs no runtime, so it can be done before anything else is started.
pub fn bind(address: SocketAddr) -> std::io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Takes the port like [`bind`], but connections are refused until the socket is told to listen.
pub fn reserve(address: SocketAddr) -> std::io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart must not wait for its predecessor's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

/// Accepts connections until the future is dropped.
pub async fn accept(
    service: Arc<Service>,
    listener: TcpListener,
    tls: Option<Arc<Certificate>>,
    max_connections: usize,
    handler: impl RequestHandler,
) {
    let acceptor = Acceptor {
        service,
        tls,
        handler: Arc::new(handler),
        connections: Arc::new(Semaphore::new(max_connections)),
        listener: Some(listener),
    };
    while let Some(listener) = &acceptor.listener {
        match listener.accept().await {
            Ok((stream, from)) => acceptor.admit(stream, from),
            // Most likely out of file descriptors, which passes.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

struct Acceptor<S: RequestHandler> {
    service: Arc<Service>,
    tls: Option<Arc<Certificate>>,
    handler: Arc<S>,
    connections: Arc<Semaphore>,
    /// `None` only as it is dropped.
    listener: Option<TcpListener>,
}

impl<S: RequestHandler> Acceptor<S> {
    fn admit(&self, stream: TcpStream, from: SocketAddr) {
        let Ok(permit) = Arc::clone(&self.connections).try_acquire_owned() else {
            let _ = reject(stream, self.tls.is_some());
            return;
        };
        let service = Arc::clone(&self.service);
        let handler = Arc::clone(&self.handler);
        let tls = self.tls.as_ref().map(|tls| tls.acceptor());
        self.service.tasks.spawn(async move {
            let _permit = permit;
            let from = from.ip().to_canonical();
            let _ = stream.set_nodelay(true);
            let Some(tls) = tls else {
                return serve_connection(&service, stream, &*handler, from).await;
            };
            // Boxed, so that a plain connection does not carry its size.
            let secured = async {
                let handshake = pin!(timeout(service.limits.header_timeout, tls.accept(stream)));
                if let Some(Ok(Ok(stream))) = until_draining(&service, handshake).await {
                    serve_connection(&service, stream, &*handler, from).await;
                }
            };
            Box::pin(secured).await;
        });
    }
}

impl<S: RequestHandler> Drop for Acceptor<S> {
    /// A replica serves the connections that the kernel has already accepted. Closing the listener
    /// would reset them, and their senders could not know that nothing was done.
    fn drop(&mut self) {
        if !is_replica(&self.service) || Handle::try_current().is_err() {
            return;
        }
        let Some(Ok(listener)) = self.listener.take().map(TcpListener::into_std) else { return };
        let waiting =
            Vec::from_iter(std::iter::from_fn(|| listener.accept().ok()).take(MAX_BACKLOG));
        drop(listener);
        for (stream, from) in waiting {
            if let Ok(stream) =
                stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
            {
                self.admit(stream, from);
            }
        }
    }
}

fn is_replica(service: &Service) -> bool {
    !service.replica_suffix.is_empty()
}

/// Runs `work` until the service drains. A replica goes on a little longer, since a load balancer
/// may be sending it a request at that moment.
async fn until_draining<T>(
    service: &Service,
    mut work: impl Future<Output = T> + Unpin,
) -> Option<T> {
    // A token of its own keeps connections from contending for the shared one at each wake-up.
    match service.draining.child_token().run_until_cancelled(&mut work).await {
        None if is_replica(service) => Box::pin(timeout(LINGER, work)).await.ok(),
        done => done,
    }
}

/// Rejecting must cost next to nothing, so it never waits, and a TLS client gets no handshake.
fn reject(stream: TcpStream, is_tls: bool) -> std::io::Result<()> {
    if is_tls {
        return Ok(());
    }
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\n\
         connection: close\r\n\
         retry-after: 1\r\n\
         content-length: {}\r\n\r\n{AT_LIMIT}",
        AT_LIMIT.len()
    );
    stream.into_std()?.write_all(response.as_bytes())
}

async fn serve_connection(
    service: &Service,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: &impl RequestHandler,
    from: IpAddr,
) {
    let (stream, phase) = PacedStream::new(stream, service.limits.header_timeout);
    let phase = &phase;
    let state = &Default::default();
    let route = service_fn(|request| {
        phase.set_serving(true);
        // hyper keeps room for this future for as long as the connection lasts.
        let answer = Box::pin(handler.handle(request, from, state));
        async move {
            let response = answer.await;
            phase.set_serving(false);
            Ok::<_, Infallible>(if is_replica(service) && service.draining.is_cancelled() {
                reply::closing(response)
            } else {
                response
            })
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(service.limits.idle_timeout)
        .max_buf_size(BUFFER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), route));
    if until_draining(service, &mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
