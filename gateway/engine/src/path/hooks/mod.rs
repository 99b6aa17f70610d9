//! The path of a client's own tool, which is that of any call, cut in two where it would be sent.
//!
//! At the event before the call, it passes the stages up to `record` and is `started`
//! (`before.rs`). The client then runs it. At the event after, the entry is taken up from the
//! ledger, and the result passes `shape`, `remember` and `settle` (`after.rs`). Nothing is held in
//! memory between the two, so they may come to different processes, and any time apart.
//!
//! A client says nothing of a call that its user has refused. So the end of a turn cancels all
//! calls that are still open. If one is reported after all, a further entry corrects that.

mod after;
mod before;

use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_catalog::{Endpoint, canonical_name};
use toolgate_core::{CallRecord, ClientCall, Identity};
use toolgate_hooks::{Action, Event, EventKind, McpTool, ToolUse, Verdict};
use toolgate_policy::{CLIENT_NAMESPACE, ClientTool};
use toolgate_store::StoreError;
use toolgate_wire::Era;
use toolgate_wire::call::{CallParams, MAX_NAME_BYTES, MAX_RUN_BYTES};
use toolgate_wire::text::{head, printable};
use toolgate_wire::trace::Hop;

use super::identify::{Identified, identify_hooked};
use crate::announcements::{is_gateways_own, key_in_hook};
use crate::call::{CallRequest, Caller, HookTerms, Origin, call_hash, meaning_hash};
use crate::engine::Engine;

/// The ledger keeps this much of a folder's path, which is all of any real one.
const MAX_FOLDER_BYTES: usize = 4096;

/// One event of a client's hooks, as a front hands it over.
pub struct HookRequest {
    pub principal: Identity,
    pub event: Event,
    /// How it came. It has an address if that was over HTTP.
    pub hop: Hop,
    pub cancel: CancellationToken,
}

/// An event, with the run that it belongs to.
struct Session<'a> {
    engine: &'a Engine,
    request: &'a HookRequest,
    run: String,
}

impl Engine {
    /// Governs and records what `request` reports. Run the future to its end, as for a
    /// [call](Self::call).
    pub async fn hook(&self, request: &HookRequest) -> Result<Verdict, StoreError> {
        let run = self.short_text(&request.event.session, MAX_RUN_BYTES);
        let session = Session { engine: self, request, run };
        let principal = &request.principal.name;
        match &request.event.kind {
            EventKind::Before { tool, asking } => match session.announcement_key(tool) {
                Some(key) => self.store.announce_call(principal, &key, &session.run).await?,
                None if session.is_started(tool).await? => {}
                None => return Ok(session.before(tool, *asking).await),
            },
            EventKind::After { tool, report } => match session.announcement_key(tool) {
                Some(key) => {
                    self.store.withdraw_announcement(principal, &key, &session.run).await?
                }
                None => return session.after(tool, report).await,
            },
            EventKind::Prompt(words) => {
                self.note_user_words(principal, &session.run, words).await?;
                session.cancel_open_calls(false).await?;
            }
            EventKind::TurnEnded => session.cancel_open_calls(false).await?,
            EventKind::SessionEnded => session.cancel_open_calls(true).await?,
            EventKind::Other => {}
        }
        Ok(Verdict::NoObjection)
    }

    /// A name or an id from an event, as it may be recorded.
    fn short_text(&self, text: &str, max_bytes: usize) -> String {
        head(&printable(&self.secrets.redact(text)), max_bytes).to_owned()
    }
}

impl<'a> Session<'a> {
    fn principal(&self) -> &str {
        &self.request.principal.name
    }

    /// `None` unless the tool is the gateway's own, which judges and records the call as it comes.
    fn announcement_key(&self, tool_use: &ToolUse) -> Option<String> {
        let tool = tool_use.mcp.as_ref().filter(|tool| self.is_served(tool))?;
        Some(key_in_hook(&self.request.event, tool_use, tool))
    }

    fn is_served(&self, tool: &McpTool) -> bool {
        is_gateways_own(&self.engine.snapshot().config, tool)
    }

    fn tool_name(&self, action: &Action) -> String {
        self.engine.short_text(&canonical_name(CLIENT_NAMESPACE, &action.tool), MAX_NAME_BYTES)
    }

    /// Whether `entry` is that of this action of this use.
    fn is_entry_of(&self, entry: &CallRecord, tool_use: &ToolUse, action: &Action) -> bool {
        let meaning = || meaning_hash(&action.arguments.to_string());
        let hash = || call_hash(self.principal(), &entry.tool, &meaning());
        self.has_id_of(entry, tool_use, action) && entry.detail.call_hash == Some(hash())
    }

    /// The same as far as the tool and the client's id tell.
    fn has_id_of(&self, entry: &CallRecord, tool_use: &ToolUse, action: &Action) -> bool {
        let id = tool_use.id.as_deref().map(|id| self.engine.short_text(id, MAX_NAME_BYTES));
        entry.detail.client_call.as_ref().is_some_and(|own| own.id == id)
            && entry.tool == self.tool_name(action)
    }

    /// Whether the client announces a use for the second time, which has passed already.
    async fn is_started(&self, tool_use: &ToolUse) -> Result<bool, StoreError> {
        if !tool_use.may_come_twice {
            return Ok(false);
        }
        let open = self.engine.store.open_client_calls(self.principal(), &self.run).await?;
        let is_open = |action| open.iter().any(|entry| self.is_entry_of(entry, tool_use, action));
        Ok(tool_use.actions.iter().all(is_open))
    }

    fn record_of(&self, tool_use: &ToolUse) -> ClientCall {
        let Event { agent, folders, .. } = &self.request.event;
        let name = |text: &str| self.engine.short_text(text, MAX_NAME_BYTES);
        let folder = |path: &Option<std::path::PathBuf>| {
            Some(head(&path.as_ref()?.to_string_lossy(), MAX_FOLDER_BYTES).to_owned())
        };
        ClientCall {
            tool: name(&tool_use.name),
            id: tool_use.id.as_deref().map(name),
            agent: agent.as_deref().map(name),
            cwd: folder(&folders.cwd),
            project: folder(&folders.project),
            home: folder(&folders.home),
            is_remote: self.request.hop.address.is_some(),
        }
    }

    /// The terms of a call that is past being asked about.
    fn terms_after(record: ClientCall) -> HookTerms {
        HookTerms { record, client_asks: false, hold_until: Instant::now(), is_continuation: false }
    }

    fn identify(
        &self,
        action: &Action,
        terms: HookTerms,
        stored: Option<CallRecord>,
    ) -> Identified<'a> {
        let HookRequest { principal, event, hop, cancel } = self.request;
        let caller = Caller {
            principal: principal.clone(),
            client: Some(self.engine.short_text(&event.client, MAX_NAME_BYTES)),
            era: Era::Legacy,
            endpoint: Endpoint::default(),
            named_run: None,
            session_run: None,
        };
        let params = CallParams {
            name: self.tool_name(action),
            arguments: Some(action.arguments.to_string()),
            hop: Some(hop.clone()),
            ..CallParams::default()
        };
        let request = CallRequest::unattended(caller, params, Origin::Client, cancel.clone());
        identify_hooked(self.engine, request, self.run.clone(), terms, stored)
    }

    /// With `of_all_agents` unset, only those of the agent that the event is about. A subagent can
    /// go on working when the main one has stopped.
    async fn cancel_open_calls(&self, of_all_agents: bool) -> Result<(), StoreError> {
        let agent = self.request.event.agent.as_deref();
        let agent = agent.map(|name| self.engine.short_text(name, MAX_NAME_BYTES));
        for stored in self.engine.store.open_client_calls(self.principal(), &self.run).await? {
            let record = stored.detail.client_call.clone().unwrap_or_default();
            if of_all_agents || record.agent == agent {
                let tool = ClientTool::own_name(&stored.tool).unwrap_or_default().to_owned();
                let arguments = stored.arguments.as_deref().and_then(|json| json.parse().ok());
                let action = Action { tool, arguments: arguments.unwrap_or(Value::Null) };
                let identified = self.identify(&action, Self::terms_after(record), Some(stored));
                after::cancel(identified, after::NOT_RUN).await;
            }
        }
        Ok(())
    }
}
