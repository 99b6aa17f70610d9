//! A server that has finished its handshake.

use toolgate_adapter::{Connection, Event, Outcome, ToolCall, UpstreamError, async_trait};
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::rpc;

use crate::handshake::Agreement;
use crate::peer::Peer;
use crate::transport::Transport;

/// These also end a cursor that leads in a circle.
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 10_000;
const MAX_LIST_BYTES: usize = 64 << 20;

pub struct McpConnection {
    peer: Peer,
    agreement: Agreement,
}

impl McpConnection {
    pub fn new(peer: Peer, agreement: Agreement) -> Self {
        Self { peer, agreement }
    }

    async fn all_pages(&self) -> Result<Vec<String>, UpstreamError> {
        let (mut tools, mut bytes) = (Vec::new(), 0);
        let mut params = ObjectWriter::default();
        for _ in 0..MAX_PAGES {
            let outcome = self.peer.ask("tools/list", Some(self.agreement.version), params).await;
            if let Outcome::Answered(Err(error)) = &outcome
                && error.code == rpc::METHOD_NOT_FOUND
                && !self.agreement.declares_tools
            {
                return Ok(tools);
            }
            let result = self.peer.result("tools/list", outcome)?;
            let page = Object::parse(&result).unwrap_or_default();
            let listed = page.get("tools").and_then(as_array).ok_or_else(|| {
                UpstreamError::malformed("its answer to `tools/list` has no `tools` array")
            })?;
            tools.extend(listed.into_iter().map(str::to_owned));
            bytes += result.len();
            if tools.len() > MAX_TOOLS || bytes > MAX_LIST_BYTES {
                break;
            }
            let Some(cursor) = page.present("nextCursor").filter(|cursor| *cursor != r#""""#)
            else {
                return Ok(tools);
            };
            params = ObjectWriter::default();
            params.raw("cursor", cursor);
        }
        Err(UpstreamError::malformed(format!(
            "its tool list goes past the limit of {MAX_TOOLS} tools, {MAX_PAGES} pages or 64 MiB"
        )))
    }
}

#[async_trait]
impl Connection for McpConnection {
    fn describe(&self) -> String {
        let transport = match self.peer.transport {
            Transport::Stdio(_) => "stdio",
            Transport::Http(_) => "HTTP",
        };
        format!("MCP {} over {transport}", self.agreement.version)
    }

    async fn list_tools(&self) -> Result<Vec<String>, UpstreamError> {
        self.peer.in_time("listing its tools", self.all_pages()).await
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
        self.peer.transport.close().await;
    }
}
