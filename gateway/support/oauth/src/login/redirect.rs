//! The loopback address that a browser comes back to (RFC 8252).

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use toolgate_config::RedirectHost;
use url::Url;

/// Browsers open connections that they never use.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEAD_BYTES: u64 = 64 << 10;

pub struct RedirectListener {
    listener: TcpListener,
    /// For `localhost`, which a browser may try over IPv6 first.
    ipv6: Option<TcpListener>,
    pub uri: String,
}

impl RedirectListener {
    pub async fn open(host: RedirectHost, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = listener.local_addr()?.port();
        let (name, ipv6) = match host {
            RedirectHost::Address => ("127.0.0.1", None),
            RedirectHost::Localhost => match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
                // Whatever is listening there would be sent the code.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
                // Any other failure means that the machine has no IPv6.
                bound => ("localhost", bound.ok()),
            },
        };
        Ok(Self { uri: format!("http://{name}:{port}/callback"), listener, ipv6 })
    }

    /// Waits for a visit with this `state`. Others are turned away, as any page can send a browser
    /// here.
    pub async fn visit(&self, state: &str) -> io::Result<Url> {
        loop {
            let ipv6 = async { Some(self.ipv6.as_ref()?.accept().await) };
            let (stream, _) = tokio::select! {
                accepted = self.listener.accept() => accepted?,
                Some(accepted) = ipv6 => accepted?,
            };
            if let Ok(Some(url)) = timeout(REQUEST_TIMEOUT, self.answer(stream, state)).await {
                return Ok(url);
            }
        }
    }

    async fn answer(&self, mut stream: TcpStream, state: &str) -> Option<Url> {
        let mut lines = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
        let request = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = Url::parse(&self.uri).ok()?.join(request.split(' ').nth(1)?).ok();
        let url = url
            .filter(|url| url.query_pairs().any(|(key, value)| key == "state" && value == state));
        let (status, words) = match url {
            Some(_) => ("200 OK", "You can close this page. toolgate goes on in your terminal."),
            None => ("400 Bad Request", "This is not the login that toolgate is waiting for."),
        };
        let head = format!(
            "content-type: text/plain\r\ncontent-length: {}\r\nconnection: close",
            words.len()
        );
        let _ = stream
            .write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{words}").as_bytes())
            .await;
        url
    }
}
