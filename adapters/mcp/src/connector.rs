//! Opens connections to one server, and remembers its quirks from one connection to the next.
//!
//! The handshake begins with a probe for the modern era. A child that exits on that is started
//! again without it. A server that rejects the handshake over Streamable HTTP is tried over
//! HTTP+SSE.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use toolgate_adapter::{Delegation, ErrorKind, UpstreamError};
use toolgate_config::{Mcp, McpTransport};
use toolgate_core::Secrets;
use toolgate_oauth::Accounts;
use toolgate_wire::{ClientCapabilities, Era, Version};

use crate::connection::McpConnection;
use crate::handshake;
use crate::http::{EventChannel, Http};
use crate::identity::Identity;
use crate::peer::Peer;
use crate::roots::{KnownRoots, Roots};
use crate::stdio::{InheritedVariables, Stdio};
use crate::transport::{Transport, TransportContext};

const CHANNEL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connector {
    namespace: String,
    settings: Mcp,
    start_timeout: Duration,
    secrets: Secrets,
    accounts: Accounts,
    identity: Arc<Identity>,
    roots: Arc<KnownRoots>,
    /// Some older servers exit when their first message is not `initialize`.
    exits_on_probe: AtomicBool,
    /// On the last connection, opening a second session ended the first.
    pub second_session_ends_first: AtomicBool,
}

impl Connector {
    /// With a `delegation`, its connections carry that principal's credentials.
    pub fn new(
        namespace: &str,
        settings: Mcp,
        start_timeout: Duration,
        secrets: Secrets,
        accounts: Accounts,
        delegation: Option<Arc<Delegation>>,
    ) -> Self {
        let identity = Arc::new(Identity::new(namespace, &settings, &accounts, delegation));
        Self {
            namespace: namespace.to_owned(),
            roots: Arc::new(KnownRoots::new(&settings)),
            settings,
            start_timeout,
            secrets,
            accounts,
            identity,
            exits_on_probe: AtomicBool::new(false),
            second_session_ends_first: AtomicBool::new(false),
        }
    }

    /// A connector for the same server, in one principal's name.
    pub fn delegated(&self, to: Arc<Delegation>) -> Self {
        let Self { namespace, settings, start_timeout, secrets, accounts, .. } = self;
        let settings = settings.clone();
        Self::new(namespace, settings, *start_timeout, secrets.clone(), accounts.clone(), Some(to))
    }

    pub async fn connect(&self) -> Result<McpConnection, UpstreamError> {
        let without_probe = Some(Version::NEWEST_LEGACY);
        // Forgotten unless it works again, in case the server has been upgraded.
        let mut skips_probe = self.exits_on_probe.swap(false, Ordering::Relaxed);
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
                self.exits_on_probe.store(skips_probe, Ordering::Relaxed);
                Ok(McpConnection::new(peer, agreement).await)
            }
            Err(error) => {
                peer.transport.close().await;
                Err(error)
            }
        }
    }

    /// Starts or reaches the server, without a handshake.
    pub async fn open(&self, declared: ClientCapabilities) -> Result<Peer, UpstreamError> {
        let context = self.context(declared);
        let transport = match &self.settings.endpoint {
            McpTransport::Stdio(program) => {
                let mut program = Cow::Borrowed(program);
                if let Some(own) = self.identity.settings().await? {
                    own.apply_to(program.to_mut());
                    context.tokens.absorb(&own.secrets);
                }
                let program = &*program;
                let inherited = if self.settings.inherits_env {
                    InheritedVariables::for_program(program, &self.secrets)
                } else {
                    InheritedVariables::default()
                };
                let context = Arc::clone(&context);
                Transport::Stdio(
                    Stdio::start(program, inherited, self.start_timeout, context).await?,
                )
            }
            McpTransport::Http(endpoint) => Transport::Http(
                Http::new(endpoint, Arc::clone(&self.identity), Arc::clone(&context)).await?,
            ),
        };
        Ok(Peer::new(transport, context, self.start_timeout))
    }

    /// Reaches the server over HTTP+SSE. `None` if it does not speak that either.
    async fn open_channel(&self) -> Result<Option<Peer>, UpstreamError> {
        let McpTransport::Http(endpoint) = &self.settings.endpoint else { return Ok(None) };
        let context = self.context(self.settings.declared());
        let opening =
            EventChannel::open(endpoint, Arc::clone(&self.identity), Arc::clone(&context));
        let limit = self.start_timeout.min(CHANNEL_TIMEOUT);
        let channel = tokio::time::timeout(limit, opening).await.unwrap_or(Ok(None))?;
        Ok(channel.map(|channel| Peer::new(Transport::Sse(channel), context, self.start_timeout)))
    }

    fn context(&self, declared: ClientCapabilities) -> Arc<TransportContext> {
        let max_bytes = self.settings.max_message_bytes;
        let namespace = self.namespace.clone();
        let roots = Roots::new(Arc::clone(&self.roots));
        Arc::new(TransportContext::new(namespace, max_bytes, declared, roots, self.secrets.clone()))
    }
}
