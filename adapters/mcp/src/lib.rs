//! MCP servers as upstreams, over stdio, Streamable HTTP and HTTP+SSE, in either era.

mod callers;
mod connection;
mod handshake;
mod http;
mod inbound;
mod peer;
mod pending;
mod rounds;
mod sessions;
mod stdio;
mod subscription;
mod transport;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use connection::McpConnection;
use peer::Peer;
use sessions::Sessions;
use toolgate_adapter::{Adapter, Connection, Delegation, ErrorKind, UpstreamError, async_trait};
use toolgate_config::{Endpoint, Mcp};
use toolgate_core::Secrets;
use toolgate_oauth::Authorizer;
use toolgate_wire::{Abilities, Era, Version};
use transport::{Context, Transport};

const CHANNEL_PATIENCE: Duration = Duration::from_secs(5);

pub struct McpAdapter(Arc<Opener>);

struct Opener {
    namespace: String,
    settings: Mcp,
    start_timeout: Duration,
    secrets: Secrets,
    /// Some older servers exit when their first message is not `initialize`.
    dies_of_probe: AtomicBool,
    /// On the last connection, a second session ended the first.
    has_lost_first: AtomicBool,
    authorizer: Option<Arc<Authorizer>>,
}

impl McpAdapter {
    pub fn new(namespace: &str, settings: Mcp, start_timeout: Duration, secrets: Secrets) -> Self {
        Self::on_behalf(namespace, settings, start_timeout, secrets, None)
    }

    fn on_behalf(
        namespace: &str,
        mut settings: Mcp,
        start_timeout: Duration,
        secrets: Secrets,
        of: Option<Arc<Delegation>>,
    ) -> Self {
        let authorizer = match &mut settings.endpoint {
            Endpoint::Stdio(program) => {
                program.env.extend(of.iter().flat_map(|own| own.env.clone()));
                None
            }
            Endpoint::Http(endpoint) => {
                of.iter().for_each(|own| endpoint.headers.extend(own.headers.clone()));
                settings
                    .oauth
                    .clone()
                    .and_then(|oauth| Authorizer::new(namespace, endpoint, oauth, of).ok())
            }
        };
        let (namespace, (dies_of_probe, has_lost_first)) =
            (namespace.to_owned(), Default::default());

        Self(Arc::new(Opener {
            namespace,
            settings,
            start_timeout,
            secrets,
            dies_of_probe,
            has_lost_first,
            authorizer,
        }))
    }
}

impl Opener {
    fn context(&self, declared: Abilities) -> Arc<Context> {
        let (namespace, limit) = (self.namespace.clone(), self.settings.max_message_bytes);
        Arc::new(Context::new(namespace, limit, declared, self.secrets.clone()))
    }

    /// For a server that turned `initialize` away. `None` if it is no better with the old transport.
    async fn open_channel(&self) -> Result<Option<Peer>, UpstreamError> {
        let Endpoint::Http(endpoint) = &self.settings.endpoint else { return Ok(None) };
        let (context, patience) =
            (self.context(self.settings.declared()), self.start_timeout.min(CHANNEL_PATIENCE));
        let opening =
            http::EventChannel::open(endpoint, self.authorizer.clone(), Arc::clone(&context));
        let channel = tokio::time::timeout(patience, opening).await.unwrap_or(Ok(None))?;
        Ok(channel.map(|channel| Peer::new(Transport::Sse(channel), context, self.start_timeout)))
    }

    async fn open(&self, declared: Abilities) -> Result<Peer, UpstreamError> {
        let context = self.context(declared);
        let transport = match &self.settings.endpoint {
            Endpoint::Stdio(program) => Transport::Stdio(
                stdio::Stdio::start(program, self.start_timeout, Arc::clone(&context)).await?,
            ),
            Endpoint::Http(endpoint) => Transport::Http(
                http::Http::new(endpoint, self.authorizer.clone(), Arc::clone(&context)).await?,
            ),
        };
        Ok(Peer::new(transport, context, self.start_timeout))
    }

    async fn connect(&self) -> Result<McpConnection, UpstreamError> {
        let without_probe = Some(Version::NEWEST_LEGACY);
        // Forgotten unless it works again, in case the server has been upgraded.
        let mut skips_probe = self.dies_of_probe.swap(false, Ordering::Relaxed);
        let wanted = if skips_probe { without_probe } else { self.settings.protocol };
        let mut peer = self.open(self.settings.declared()).await?;
        let mut agreed = handshake::agree(&peer, wanted).await;
        if agreed.is_err() && wanted.is_none() && peer.child_has_exited() {
            skips_probe = true;
            peer = self.open(self.settings.declared()).await?;
            agreed = handshake::agree(&peer, without_probe).await;
        }
        if agreed.as_ref().is_err_and(|error| error.kind == ErrorKind::Rejected)
            && wanted.is_none_or(|version| version.era() == Era::Legacy)
            && let Some(channel) = self.open_channel().await?
        {
            peer = channel;
            agreed = handshake::agree(&peer, wanted.or(without_probe)).await;
        }
        match agreed {
            Ok(agreement) => {
                self.dies_of_probe.store(skips_probe, Ordering::Relaxed);
                Ok(McpConnection::new(peer, agreement).await)
            }
            Err(error) => {
                peer.transport.close().await;
                Err(error)
            }
        }
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    fn delegate(&mut self, to: Arc<Delegation>) {
        let Opener { namespace, settings, start_timeout, secrets, .. } = &*self.0;
        *self =
            Self::on_behalf(namespace, settings.clone(), *start_timeout, secrets.clone(), Some(to));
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
