//! A server that has finished its handshake.

mod pages;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolgate_adapter::{
    Connection, ConnectionEvent, Offer, Progress, SendOutcome, ToolCall, UpstreamError, async_trait,
};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::ListKind;
use toolgate_wire::{ClientCapabilities, Era, Level};

use crate::handshake::{self, Agreement};
use crate::peer::Peer;
use crate::rounds;
use crate::subscription::{self, ResourceSubscriptions};
use crate::transport::Transport;

/// The limit on a request that must not hold up the tools.
const OPTIONAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct McpConnection {
    pub peer: Arc<Peer>,
    pub agreement: Agreement,
    has_listed: AtomicBool,
    subscription: Option<AbortOnDropHandle<()>>,
    resources_subscribed: tokio::sync::Mutex<ResourceSubscriptions>,
    /// The lowest level that a legacy server has been asked for. Each caller's own level is applied
    /// on the way back to that caller.
    log_level: parking_lot::Mutex<Option<Level>>,
}

impl McpConnection {
    pub async fn new(peer: Peer, agreement: Agreement) -> Self {
        let peer = Arc::new(peer);
        Self {
            subscription: subscription::of_lists(&peer, &agreement).await,
            peer,
            agreement,
            has_listed: AtomicBool::new(false),
            resources_subscribed: tokio::sync::Mutex::default(),
            log_level: parking_lot::Mutex::default(),
        }
    }

    /// Resources that cannot be listed can still be read, and cost an upstream nothing else. So
    /// this returns as many as were listed, and a warning if that is not all.
    async fn resources(&self, list: ListKind) -> (Vec<String>, Option<String>) {
        let mut items = Vec::new();
        let reading = pages::read(&self.peer, self.agreement.version, list, true, &mut items);
        let listed = timeout(OPTIONAL_REQUEST_TIMEOUT, reading).await;
        let problem =
            listed.unwrap_or_else(|_| Err(UpstreamError::unavailable("it took over 5s"))).err();
        items.truncate(pages::MAX_ITEMS);
        (items, problem.map(|why| format!("`{}` is cut short: {why}", list.method())))
    }

    async fn all_pages(
        &self,
        list: ListKind,
        may_lack: bool,
    ) -> Result<Vec<String>, UpstreamError> {
        let mut items = Vec::new();
        let step = format!("listing its {}", list.key());
        let reading = pages::read(&self.peer, self.agreement.version, list, may_lack, &mut items);
        self.peer.in_time(&step, reading).await?;
        Ok(items)
    }

    async fn lower_log_level(&self, level: Level) {
        let is_lower = self.log_level.lock().is_none_or(|set| level < set);
        if is_lower {
            let params = ObjectWriter::default().string("level", level.as_str()).clone();
            let asking = self.peer.ask("logging/setLevel", Some(self.agreement.version), params);
            let _ = timeout(OPTIONAL_REQUEST_TIMEOUT, asking).await;
            *self.log_level.lock() = Some(level);
        }
    }
}

#[async_trait]
impl Connection for McpConnection {
    fn describe(&self) -> String {
        let transport = match self.peer.transport {
            Transport::Stdio(_) => "stdio",
            Transport::Http(_) => "HTTP",
            Transport::Sse(_) => "HTTP+SSE",
        };
        format!("MCP {} over {transport}", self.agreement.version)
    }

    fn unenforced(&self) -> &[&'static str] {
        if let Transport::Stdio(child) = &self.peer.transport { &child.unenforced } else { &[] }
    }

    fn is_stateless(&self) -> bool {
        matches!(&self.peer.transport, Transport::Http(http) if http.is_stateless())
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let version = self.agreement.version;
        // A session keeps the instructions that opened it. Without one they can change at any time.
        let Agreement {
            declares_tools, declares_prompts, declares_resources, instructions, ..
        } = match version.era() {
            Era::Modern if self.has_listed.swap(true, Ordering::Relaxed) => {
                handshake::agree(&self.peer, Some(version)).await?
            }
            _ => self.agreement.clone(),
        };
        let tools = self.all_pages(ListKind::Tools, !declares_tools).await?;
        let mut offer = Offer { instructions, ..Offer::of_tools(tools) };
        if declares_prompts {
            offer.prompts = self.all_pages(ListKind::Prompts, true).await;
        }
        if declares_resources {
            let ((resources, resources_warning), (templates, templates_warning)) = tokio::join!(
                self.resources(ListKind::Resources),
                self.resources(ListKind::Templates)
            );
            offer.resources = Some([resources, templates]);
            offer.warnings.extend(resources_warning.into_iter().chain(templates_warning));
        }
        Ok(offer)
    }

    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        let Agreement { version, declares_logging, .. } = self.agreement;
        if let Some(level) = call.relay.log_level
            && declares_logging
            && version.era() == Era::Legacy
        {
            Box::pin(self.lower_log_level(level)).await;
        }
        rounds::call(&self.peer, version, call).await
    }

    async fn subscribe(&self, wanted: Vec<(String, ClientCapabilities)>, updated: Progress) {
        *self.peer.context.updated.lock() = Some(updated);
        if self.agreement.takes_subscriptions {
            let uris = wanted.into_iter().map(|(uri, _)| uri).collect();
            let mut subscribed = self.resources_subscribed.lock().await;
            subscribed.set(&self.peer, self.agreement.version, uris).await;
        }
    }

    async fn next_event(&self) -> ConnectionEvent {
        self.peer.context.next_event().await
    }

    fn is_lost(&self) -> bool {
        self.peer.context.is_lost()
    }

    async fn close(&self) {
        self.subscription.iter().for_each(AbortOnDropHandle::abort);
        *self.resources_subscribed.lock().await = ResourceSubscriptions::default();
        self.peer.transport.close().await;
    }
}
