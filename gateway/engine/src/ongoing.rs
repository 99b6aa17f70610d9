//! The calls that are waiting right now: for a person, for their turn, or for an answer.
//!
//! The ledger has no entry for most of them yet, and a console may be in another process. So each
//! process keeps its list in a record of the store, which expires unless it is renewed. A call that
//! is answered quickly is never listed, and nothing is written while the list is empty.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use toolgate_config::{Capture, Config};
use toolgate_core::cpu_bound;
use toolgate_policy::Effect;
use toolgate_store::{AuthRecord, Store, StoreError, Stored};
use toolgate_wire::json::gist;
use ulid::Ulid;

use crate::call::{Call, scrubbed_json};
use crate::engine::Engine;
use crate::path::{Outbound, Resolved};

/// A call is listed once its upstream has had it for this long.
const SLOW: Duration = Duration::from_secs(1);
/// The least time between two writes.
const PAUSE: Duration = Duration::from_millis(250);
const RENEWAL: Duration = Duration::from_secs(4);
/// The calls that wait for a person have a bound of their own, and are not counted against this.
const MAX_LISTED: usize = 256;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OngoingCall {
    pub id: String,
    pub started_at: SystemTime,
    pub run: String,
    pub principal: String,
    pub groups: Vec<String>,
    pub tool: String,
    pub namespace: String,
    pub effect: Effect,
    /// `None` if the arguments are not to be kept, or have not been checked yet.
    pub gist: Option<String>,
    pub awaits: Awaited,
    /// When this wait began.
    pub since: SystemTime,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// A ruling on the request with this id.
    Approval(String),
    /// The upstream's start.
    Start,
    /// A place among the upstream's running calls.
    Turn,
    Answer,
}

#[derive(Serialize, Deserialize)]
struct OngoingRecord(Vec<OngoingCall>);

impl AuthRecord for OngoingRecord {
    const KIND: &'static str = "ongoing_calls";
    const IS_SECRET: bool = false;
}

/// This process's list, by the calls' ids.
pub struct OngoingCalls {
    record_id: String,
    calls: Mutex<BTreeMap<String, OngoingCall>>,
    changed: Notify,
    /// Whether the store may have the record. It is held during each write, to keep them in order.
    is_stored: tokio::sync::Mutex<bool>,
}

/// Keeps a call on the list until it is dropped.
pub struct Listed<'a> {
    list: &'a OngoingCalls,
    id: &'a str,
}

/// Those of all processes that share `store`, in the order that they began.
pub async fn ongoing_calls(store: &Store) -> Result<Vec<OngoingCall>, StoreError> {
    let mut calls = Vec::new();
    for record in store.records::<OngoingRecord>().list(None).await? {
        calls.extend(record.value?.0);
    }
    calls.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(calls)
}

impl<'a> Listed<'a> {
    /// For a call whose arguments have not been checked yet.
    pub fn unchecked(call: &'a Call<'_>, resolved: &Resolved, awaits: Awaited) -> Self {
        Self::with_gist(call, resolved, awaits, None)
    }

    pub fn checked(call: &'a Call<'_>, outbound: &Outbound, awaits: Awaited) -> Self {
        Self::with_gist(call, outbound.resolved(), awaits, kept_gist(call, outbound))
    }

    fn with_gist(
        call: &'a Call<'_>,
        resolved: &Resolved,
        awaits: Awaited,
        gist: Option<String>,
    ) -> Self {
        let facts = &resolved.tool().policy.tool;
        let waited = if awaits == Awaited::Answer { SLOW } else { Duration::ZERO };
        let is_bounded = matches!(awaits, Awaited::Approval(_));
        let entry = OngoingCall {
            id: call.id.clone(),
            started_at: call.started_at,
            run: call.run.name.clone(),
            principal: call.principal().to_owned(),
            groups: resolved.pass().principal.groups.clone(),
            tool: facts.name.clone(),
            namespace: facts.namespace.clone(),
            effect: facts.effect,
            gist,
            awaits,
            since: SystemTime::now() - waited,
        };
        let list = &call.engine.ongoing;
        let mut calls = list.calls.lock();
        if is_bounded || calls.len() < MAX_LISTED {
            calls.insert(call.id.clone(), entry);
            list.changed.notify_one();
        }
        Self { list, id: &call.id }
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        if self.list.calls.lock().remove(self.id).is_some() {
            self.list.changed.notify_one();
        }
    }
}

/// Waits for the upstream's `answer`, with the call listed if that is slow to come.
pub async fn listed_if_slow<T>(
    call: &Call<'_>,
    outbound: &Outbound,
    mut answer: Pin<&mut impl Future<Output = T>>,
) -> T {
    if let Ok(answer) = timeout(SLOW, &mut answer).await {
        return answer;
    }
    let _listed = Listed::checked(call, outbound, Awaited::Answer);
    answer.await
}

/// The gist of as much as the ledger would keep. What it keeps of a fallback depends on the call
/// that this stands in for, so that has none.
fn kept_gist(call: &Call<'_>, outbound: &Outbound) -> Option<String> {
    let keeps = |config: &Config| config.capture_for(outbound.tool_name()) != Capture::None;
    let is_kept = call.fallback.is_none()
        && keeps(&outbound.resolved().pass().config)
        && keeps(&call.engine.snapshot().config);
    let json = outbound.arguments().filter(|_| is_kept)?;
    let scrubbed = || scrubbed_json(call.secrets().redact_json(json.to_owned()));
    Some(cpu_bound(json.len(), || gist(&scrubbed())))
}

impl OngoingCalls {
    pub fn new() -> Self {
        Self {
            record_id: Ulid::generate().to_string(),
            calls: Mutex::default(),
            changed: Notify::new(),
            is_stored: tokio::sync::Mutex::default(),
        }
    }

    /// Brings the record up to date. No call depends on it, so a failure is only logged.
    pub async fn publish(&self, store: &Store) {
        let mut is_stored = self.is_stored.lock().await;
        let calls = Vec::from_iter(self.calls.lock().values().cloned());
        let records = store.records::<OngoingRecord>();
        let written = if !calls.is_empty() {
            *is_stored = true;
            let expires = Some(SystemTime::now() + 3 * RENEWAL);
            records.put(&mut Stored::new(&self.record_id, "", OngoingRecord(calls), expires)).await
        } else if std::mem::take(&mut *is_stored) {
            records.remove(&self.record_id).await.map(drop)
        } else {
            Ok(())
        };
        if let Err(error) = written {
            tracing::debug!("the console will not show the calls that wait: {error}");
        }
    }
}

impl Engine {
    pub(crate) async fn keep_publishing_ongoing(self: Arc<Self>) {
        let list = &self.ongoing;
        loop {
            if list.calls.lock().is_empty() {
                list.changed.notified().await;
            } else {
                let _ = timeout(RENEWAL, list.changed.notified()).await;
            }
            list.publish(&self.store).await;
            sleep(PAUSE).await;
        }
    }
}
