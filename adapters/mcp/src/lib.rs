//! MCP servers as upstreams, over stdio, Streamable HTTP and HTTP+SSE, in either era.
//!
//! From the top down: `connector` finds out how a server is spoken to, `sessions` chooses a legacy
//! session for the caller, `connection` lists, `rounds` relays a call's questions, and `peer`
//! writes each request for a `transport`. What a server sends comes back through `inbound`.

mod callers;
mod chatter;
mod connection;
mod connector;
mod handshake;
mod http;
mod identity;
mod inbound;
mod peer;
mod pending;
mod roots;
mod rounds;
mod sessions;
mod stdio;
mod subscription;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use connector::Connector;
use sessions::Sessions;
use toolgate_adapter::{Adapter, Connection, Delegation, UpstreamError, async_trait};
use toolgate_config::Mcp;
use toolgate_core::Secrets;
use toolgate_oauth::Accounts;
use transport::Transport;

pub struct McpAdapter(Arc<Connector>);

impl McpAdapter {
    pub fn new(
        namespace: &str,
        settings: Mcp,
        start_timeout: Duration,
        secrets: Secrets,
        accounts: Accounts,
    ) -> Self {
        Self(Arc::new(Connector::new(namespace, settings, start_timeout, secrets, accounts, None)))
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    fn delegate(&mut self, to: Arc<Delegation>) {
        self.0 = Arc::new(self.0.delegated(to));
    }

    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        let connection = self.0.connect().await?;
        Ok(match &connection.peer.transport {
            Transport::Http(http) if http.has_session() => {
                Arc::new(Sessions::new(Arc::clone(&self.0), connection))
            }
            _ => Arc::new(connection),
        })
    }
}
