//! MCP servers as upstreams, over stdio and Streamable HTTP, in either era.

mod connection;
mod handshake;
mod http;
mod inbound;
mod peer;
mod stdio;
mod subscription;
mod transport;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use connection::McpConnection;
use peer::Peer;
use toolgate_adapter::{Adapter, Connection, UpstreamError, async_trait};
use toolgate_config::{Endpoint, Mcp, Secrets};
use toolgate_wire::Version;
use transport::{Context, Transport};

pub struct McpAdapter {
    namespace: String,
    settings: Mcp,
    start_timeout: Duration,
    secrets: Secrets,
    /// Some older servers exit when their first message is not `initialize`.
    dies_of_probe: AtomicBool,
}

impl McpAdapter {
    pub fn new(namespace: &str, settings: Mcp, start_timeout: Duration, secrets: Secrets) -> Self {
        let (namespace, dies_of_probe) = (namespace.to_owned(), AtomicBool::new(false));
        Self { namespace, settings, start_timeout, secrets, dies_of_probe }
    }

    async fn open(&self) -> Result<Peer, UpstreamError> {
        let context = Arc::new(Context::new(
            self.namespace.clone(),
            self.settings.max_message_bytes,
            self.secrets.clone(),
        ));
        let transport = match &self.settings.endpoint {
            Endpoint::Stdio(program) => {
                Transport::Stdio(stdio::Stdio::start(program, Arc::clone(&context)).await?)
            }
            Endpoint::Http(endpoint) => {
                Transport::Http(http::Http::new(endpoint, Arc::clone(&context)).await?)
            }
        };
        Ok(Peer::new(transport, context, self.start_timeout))
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        let without_probe = Some(Version::NEWEST_LEGACY);
        // Forgotten unless it works again, in case the server has been upgraded.
        let mut skips_probe = self.dies_of_probe.swap(false, Ordering::Relaxed);
        let wanted = if skips_probe { without_probe } else { self.settings.protocol };
        let mut peer = self.open().await?;
        let mut agreed = handshake::agree(&peer, wanted).await;
        if agreed.is_err() && wanted.is_none() && peer.child_has_exited() {
            skips_probe = true;
            peer = self.open().await?;
            agreed = handshake::agree(&peer, without_probe).await;
        }
        match agreed {
            Ok(agreement) => {
                self.dies_of_probe.store(skips_probe, Ordering::Relaxed);
                Ok(Arc::new(McpConnection::new(peer, agreement)))
            }
            Err(error) => {
                peer.transport.close().await;
                Err(error)
            }
        }
    }
}
