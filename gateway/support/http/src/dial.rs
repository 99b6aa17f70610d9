//! Opens a connection: TCP, then a proxy's tunnel and TLS as needed. Names are resolved each time.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Uri};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use toolgate_adapter::UpstreamError;
use toolgate_config::HttpEndpoint;

use super::{Lease, OutgoingRequest, is_public, proxy, tls, with_causes};

/// A call may be silent for hours. Probes keep routers from forgetting it, and show a dead peer.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ALPN_HTTP1: &[u8] = b"http/1.1";
const ALPN_HTTP2: &[u8] = b"h2";

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Debug, thiserror::Error)]
enum DialError {
    #[error("{}", with_causes(.0))]
    Io(#[from] std::io::Error),
    #[error("TLS failed: {0}; a private authority's certificate belongs in `ca_file`")]
    Certificate(std::io::Error),
    #[error("TLS failed: {0}")]
    Tls(std::io::Error),
    #[error("{}", with_causes(.0))]
    Http(#[from] hyper::Error),
    #[error("its host name cannot be used: {0}")]
    Name(String),
    #[error("the proxy answered {0}")]
    Tunnel(http::StatusCode),
    #[error("only http:// and https:// proxies are supported")]
    ProxyScheme,
    #[error("it is a private address, and its host is not among `allow_hosts`")]
    Private,
    #[error("no answer within 10s")]
    Timeout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DialStep {
    Dns,
    Connection,
    Tls,
}

/// Opens connections to one server.
pub struct Dialer {
    url: Uri,
    proxy: Option<Intercept>,
    /// Present if the server or the proxy needs it.
    tls: Option<TlsConnector>,
    request_target: Uri,
    is_public_only: bool,
    offers_http2: AtomicBool,
}

impl Dialer {
    /// Takes the proxy from `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    pub async fn new(endpoint: &HttpEndpoint) -> Result<Self, UpstreamError> {
        Self::through(proxy::for_url(&endpoint.url, port(&endpoint.url)), endpoint).await
    }

    /// A dialer for relaying requests as they came: it uses no proxy, and only HTTP/1.1.
    pub async fn direct(endpoint: &HttpEndpoint) -> Result<Self, UpstreamError> {
        Ok(Self { offers_http2: false.into(), ..Self::through(None, endpoint).await? })
    }

    async fn through(
        proxy: Option<Intercept>,
        endpoint: &HttpEndpoint,
    ) -> Result<Self, UpstreamError> {
        let url = endpoint.url.clone();
        let mut tls = None;
        if is_https(&url) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri())) {
            let ca_file = endpoint.ca_file.clone();
            let loaded =
                tokio::task::spawn_blocking(move || tls::connector(ca_file.as_deref())).await;
            tls = Some(loaded.map_err(|error| UpstreamError::unavailable(error.to_string()))??);
        }
        let mut dialer = Self {
            url,
            proxy,
            tls,
            request_target: Uri::default(),
            is_public_only: false,
            offers_http2: true.into(),
        };
        dialer.request_target = dialer.target_of(&dialer.url);
        Ok(dialer)
    }

    /// Refuses private addresses, for a URL that a peer has named. The addresses that are checked
    /// are the very ones that are dialled.
    pub fn public_only(self) -> Self {
        Self { is_public_only: true, ..self }
    }

    /// Offers HTTP/2 no longer. Says whether it was offered until now.
    pub(crate) fn fall_back_to_http1(&self) -> bool {
        self.offers_http2.swap(false, Ordering::Relaxed)
    }

    /// What the request line says for `url`, which must be on this dialer's server.
    pub fn target_of(&self, url: &Uri) -> Uri {
        match url.path_and_query() {
            // A proxy that is to forward plain HTTP needs the whole URL.
            _ if self.proxy.is_some() && !is_https(url) => url.clone(),
            Some(path) => path.to_string().parse().unwrap_or_default(),
            None => Uri::default(),
        }
    }

    pub fn request_target(&self) -> &Uri {
        &self.request_target
    }

    /// The headers that the route calls for. Inside a tunnel, the proxy's credential is not one.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let host = self.url.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
        headers.extend(host.map(|host| (HOST, host)));
        if !is_https(&self.url) {
            headers.extend(self.proxy.as_ref().and_then(proxy_authorization));
        }
        headers
    }

    /// Directs `request` to this dialer's own URL.
    pub fn address(&self, request: &mut OutgoingRequest) {
        *request.uri_mut() = self.request_target.clone();
        request.headers_mut().extend(self.headers());
        request.headers_mut().insert(http::header::USER_AGENT, crate::USER_AGENT);
    }

    /// Connects, and says at which step that fails.
    pub async fn probe(&self) -> Result<(), (DialStep, String)> {
        let first_hop = dialled(self.proxy.as_ref().map_or(&self.url, Intercept::uri));
        let found = tokio::time::timeout(CONNECT_TIMEOUT, lookup_host(&first_hop)).await;
        let found = found.map_err(|_| DialError::Timeout).and_then(|found| Ok(found.map(drop)?));
        found.map_err(|error| (DialStep::Dns, format!("cannot look up {first_hop}: {error}")))?;
        self.open_in_time().await.map(drop).map_err(|error| {
            let is_tls =
                matches!(error, DialError::Certificate(_) | DialError::Tls(_) | DialError::Name(_));
            (if is_tls { DialStep::Tls } else { DialStep::Connection }, self.explain(&error))
        })
    }

    pub async fn connect(&self) -> Result<Lease, UpstreamError> {
        self.open_in_time().await.map_err(|error| UpstreamError::unavailable(self.explain(&error)))
    }

    async fn open_in_time(&self) -> Result<Lease, DialError> {
        tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await.unwrap_or(Err(DialError::Timeout))
    }

    fn explain(&self, error: &DialError) -> String {
        let via = self.proxy.as_ref().map(|p| format!(" through the proxy {}", address(p.uri())));
        format!("cannot connect to {}{}: {error}", address(&self.url), via.unwrap_or_default())
    }

    async fn open(&self) -> Result<Lease, DialError> {
        let first_hop = self.proxy.as_ref().map_or(&self.url, Intercept::uri);
        if !matches!(first_hop.scheme_str(), Some("http" | "https")) {
            return Err(DialError::ProxyScheme);
        }
        let tcp = match (self.vetted().await?, &self.proxy) {
            (Some(addresses), None) => TcpStream::connect(&addresses[..]).await?,
            _ => TcpStream::connect(dialled(first_hop)).await?,
        };
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
        let mut stream: Box<dyn Stream> = Box::new(tcp);
        if let Some(proxy) = &self.proxy {
            (stream, _) = self.secure(stream, proxy.uri(), &[ALPN_HTTP1]).await?;
            if is_https(&self.url) {
                stream = self.tunnel(stream, proxy).await?;
            }
        }
        let offered: &[_] = if self.offers_http2.load(Ordering::Relaxed) {
            &[ALPN_HTTP2, ALPN_HTTP1]
        } else {
            &[ALPN_HTTP1]
        };
        let (stream, is_http2) = self.secure(stream, &self.url, offered).await?;
        Ok(Lease::open(stream, is_http2).await?)
    }

    /// The only addresses that may be dialled, if there is such a restriction.
    async fn vetted(&self) -> Result<Option<Vec<SocketAddr>>, DialError> {
        if !self.is_public_only {
            return Ok(None);
        }
        let addresses: Vec<_> = match lookup_host(dialled(&self.url)).await {
            Ok(addresses) => addresses.collect(),
            // Behind a proxy, often only the proxy knows the names outside.
            Err(_) if self.proxy.is_some() => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        if addresses.iter().all(|address| is_public(address.ip())) {
            Ok(Some(addresses))
        } else {
            Err(DialError::Private)
        }
    }

    /// Adds TLS if `to` calls for it, and says whether it chose HTTP/2 of the `offered` protocols.
    async fn secure(
        &self,
        stream: Box<dyn Stream>,
        to: &Uri,
        offered: &[&[u8]],
    ) -> Result<(Box<dyn Stream>, bool), DialError> {
        let tls = match &self.tls {
            Some(tls) if is_https(to) => tls,
            _ => return Ok((stream, false)),
        };
        let host = to.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name =
            ServerName::try_from(host).map_err(|error| DialError::Name(error.to_string()))?;
        let tls = tls.with_alpn(offered.iter().map(|protocol| protocol.to_vec()).collect());
        let stream = tls.connect(name, stream).await.map_err(|error| {
            use rustls::CertificateError::{Other, UnknownIssuer};
            use rustls::Error::InvalidCertificate;
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                // A self-signed certificate that calls itself an authority is refused as `Other`.
                Some(InvalidCertificate(UnknownIssuer | Other(_))) => DialError::Certificate(error),
                _ => DialError::Tls(error),
            }
        })?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(ALPN_HTTP2);
        Ok((Box::new(stream), is_http2))
    }

    async fn tunnel(
        &self,
        stream: Box<dyn Stream>,
        proxy: &Intercept,
    ) -> Result<Box<dyn Stream>, DialError> {
        let target = address(&self.url);
        let mut request = http::Request::connect(&target)
            .header(HOST, &target)
            .body(Empty::<bytes::Bytes>::new())
            .map_err(|error| DialError::Name(error.to_string()))?;
        request.headers_mut().extend(proxy_authorization(proxy));
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(DialError::Tunnel(response.status()));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }
}

fn proxy_authorization(proxy: &Intercept) -> Option<(http::HeaderName, HeaderValue)> {
    Some((PROXY_AUTHORIZATION, proxy.basic_auth()?.clone()))
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// `host:port`, which unlike the whole URL holds no credential.
fn address(url: &Uri) -> String {
    format!("{}:{}", url.host().unwrap_or_default(), port(url))
}

/// The address to resolve for `url`.
fn dialled(url: &Uri) -> String {
    if url.host().is_some_and(proxy::is_localhost) {
        format!("localhost:{}", port(url))
    } else {
        address(url)
    }
}

fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if is_https(url) { 443 } else { 80 })
}
