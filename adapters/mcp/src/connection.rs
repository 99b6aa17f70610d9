//! A server that has finished its handshake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::task::AbortOnDropHandle;
use toolgate_adapter::{Connection, Event, Offer, Outcome, ToolCall, UpstreamError, async_trait};
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::{Era, rpc};

use crate::handshake::{self, Agreement};
use crate::peer::Peer;
use crate::subscription;
use crate::transport::Transport;

/// These also end a cursor that leads in a circle.
const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 10_000;
const MAX_LIST_BYTES: usize = 64 << 20;

pub struct McpConnection {
    peer: Arc<Peer>,
    agreement: Agreement,
    has_listed: AtomicBool,
    subscription: AbortOnDropHandle<()>,
}

impl McpConnection {
    pub fn new(peer: Peer, agreement: Agreement) -> Self {
        let peer = Arc::new(peer);
        let subscription = AbortOnDropHandle::new(tokio::spawn(subscription::keep(
            Arc::clone(&peer),
            agreement.clone(),
        )));
        Self { peer, agreement, has_listed: AtomicBool::new(false), subscription }
    }

    /// `key` holds the definitions in each page of `method`.
    async fn all_pages(
        &self,
        method: &'static str,
        key: &str,
        may_lack: bool,
    ) -> Result<Vec<String>, UpstreamError> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        let mut params = ObjectWriter::default();
        for _ in 0..MAX_PAGES {
            let outcome = self.peer.ask(method, Some(self.agreement.version), params).await;
            if may_lack
                && matches!(&outcome, Outcome::Answered(Err(error)) if error.code == rpc::METHOD_NOT_FOUND)
            {
                return Ok(items);
            }
            let result = self.peer.result(method, outcome)?;
            let page = Object::parse(&result).unwrap_or_default();
            let listed = page.get(key).and_then(as_array).ok_or_else(|| {
                UpstreamError::malformed(format!("its answer to `{method}` has no `{key}` array"))
            })?;
            items.extend(listed.into_iter().map(str::to_owned));
            bytes += result.len();
            if items.len() > MAX_ITEMS || bytes > MAX_LIST_BYTES {
                break;
            }
            let Some(cursor) = page.present("nextCursor").filter(|cursor| *cursor != r#""""#)
            else {
                return Ok(items);
            };
            params = ObjectWriter::default();
            params.raw("cursor", cursor);
        }
        Err(UpstreamError::malformed(format!(
            "its list goes past the limit of {MAX_ITEMS} {key}, {MAX_PAGES} pages or 64 MiB"
        )))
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

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let (peer, version) = (&self.peer, self.agreement.version);
        // A session keeps the instructions that opened it. Without one, they can change at any time.
        let Agreement { declares_tools, declares_prompts, instructions, .. } = match version.era() {
            Era::Modern if self.has_listed.swap(true, Ordering::Relaxed) => {
                handshake::agree(peer, Some(version)).await?
            }
            _ => self.agreement.clone(),
        };
        let tools = peer
            .in_time("listing its tools", self.all_pages("tools/list", "tools", !declares_tools))
            .await?;
        let mut offer = Offer { instructions, ..Offer::of_tools(tools) };
        if declares_prompts {
            offer.prompts = peer
                .in_time("listing its prompts", self.all_pages("prompts/list", "prompts", true))
                .await;
        }
        Ok(offer)
    }

    async fn call(&self, call: ToolCall<'_>) -> Outcome {
        self.peer.call(self.agreement.version, call).await
    }

    async fn next_event(&self) -> Event {
        self.peer.context.next_event().await
    }

    fn is_lost(&self) -> bool {
        self.peer.context.is_lost()
    }

    async fn close(&self) {
        self.subscription.abort();
        self.peer.transport.close().await;
    }
}
