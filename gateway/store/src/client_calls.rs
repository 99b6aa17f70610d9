//! What joins the hook events of one call, which may each reach another process.
//!
//! A call of a client's own tool is `started` by the event before it, and ended by a later event.
//! No process waits for that, so its row of `open_calls` names its run as the owner, and no
//! process's death puts it in doubt.
//!
//! A call of one of the gateway's tools comes twice: to the hook, which knows its session, and then
//! over MCP, which may not. The hook leaves an *announcement* for the gateway to find.

use std::time::{Duration, SystemTime};

use toolgate_core::{CallRecord, CallState, Code, Stage, span_micros};
use toolgate_policy::Effect;
use toolgate_wire::digest::sha256_hex;
use ulid::Ulid;

use crate::error::Result;
use crate::faults::StoreOperation;
use crate::{Store, clock};

/// Matches the owner of every call of a client's own tool, in SQL's `LIKE`.
pub(crate) const ANY_CLIENT: &str = "client %";
/// The most open calls that one query returns.
pub(crate) const MAX_OPEN_CALLS: i64 = 2000;
/// A user can leave a client's question open for this long, and its call still joins the session.
const ANNOUNCEMENT_LIFETIME: Duration = Duration::from_secs(3600);
/// A client that has said nothing of a call for this long has died.
const MAX_SILENCE: Duration = Duration::from_secs(24 * 3600);
const NEVER_REPORTED: &str = "The client never said how the call ended.";

/// Selects the open calls whose owner is like `owner` and whose id is below `before`, newest first.
pub(crate) struct OpenCallQuery {
    pub owner: String,
    pub before: String,
}

pub(crate) struct AnnouncedCall {
    pub principal: String,
    pub key: String,
    pub run: String,
    pub expires_at: i64,
}

/// The owner of `call` while it is open, if that is not the process that has started it.
pub(crate) fn owner_of(call: &CallRecord) -> Option<String> {
    call.detail.client_call.is_some().then(|| owner_for(&call.principal, &call.run))
}

fn owner_for(principal: &str, run: &str) -> String {
    format!("client {}", sha256_hex([principal, run].join("\0").as_bytes()))
}

impl Store {
    /// The calls of a client's own tools that are `started` in this run, newest first.
    pub async fn open_client_calls(&self, principal: &str, run: &str) -> Result<Vec<CallRecord>> {
        let before = Ulid::from(u128::MAX).to_string();
        let query = OpenCallQuery { owner: owner_for(principal, run), before };
        self.perform(StoreOperation::OpenClientCalls, self.backend().open_calls(query)).await
    }

    /// Says that the MCP call which is known by `key` will belong to `run`.
    pub async fn announce_call(&self, principal: &str, key: &str, run: &str) -> Result<()> {
        let announce = self.backend().announce(AnnouncedCall {
            principal: principal.to_owned(),
            key: key.to_owned(),
            run: run.to_owned(),
            expires_at: clock::now().saturating_add(span_micros(ANNOUNCEMENT_LIFETIME)),
        });
        self.perform(StoreOperation::AnnounceCall, announce).await
    }

    /// The run that has last announced a call with this key.
    pub async fn announced_run(&self, principal: &str, key: &str) -> Result<Option<String>> {
        let find = self.backend().announced_run(principal, key);
        self.perform(StoreOperation::AnnouncedRun, find).await
    }

    /// Forgets an announcement whose call has ended, unless another run has since made the same.
    pub async fn withdraw_announcement(&self, principal: &str, key: &str, run: &str) -> Result<()> {
        self.backend().withdraw_announcement(principal, key, run).await
    }

    /// Ends the calls whose clients have died.
    pub(crate) async fn end_unreported_calls(&self) -> Result<()> {
        let before = Ulid::from_datetime(SystemTime::now() - MAX_SILENCE).to_string();
        let query = OpenCallQuery { owner: ANY_CLIENT.to_owned(), before };
        for call in self.backend().open_calls(query).await? {
            self.append(unreported(call));
        }
        Ok(())
    }
}

fn unreported(mut call: CallRecord) -> CallRecord {
    if call.detail.effect == Some(Effect::Read) {
        call.state = CallState::Cancelled;
    } else {
        call.state = CallState::Uncertain;
        call.code = Some(Code::OutcomeUncertain);
    }
    call.arguments = None;
    call.detail.stage = Some(Stage::Dispatch);
    call.detail.message = Some(NEVER_REPORTED.into());
    call
}
