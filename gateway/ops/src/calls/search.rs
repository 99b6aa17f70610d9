//! Finds what a pasted text is about: by an id in it, or by the words of an error.

use futures_util::TryStreamExt;
use serde::Serialize;
use toolgate_config::Config;
use toolgate_core::{CallRecord, CallState};
use toolgate_store::{Filter, LedgerReader, Store, StoreError, part_of_name};
use toolgate_wire::call::is_run_name;
use ulid::ULID_LEN;
use utoipa::ToSchema;

use super::{CallError, find_for};
use crate::Operator;
use crate::approvals::{self, RulingError};

const TRACE_ID_CHARS: usize = 32;
const UUID_CHARS: usize = 36;
/// Each takes a query.
const MAX_IDS: usize = 20;
/// A shorter error, such as `failed`, is in too many texts that are not about it.
const MIN_QUOTED_BYTES: usize = 12;

/// The words of an error, in any letter case and with any spacing.
#[derive(Debug, Clone)]
pub struct ErrorWords(String);

impl ErrorWords {
    pub fn new(text: &str) -> Self {
        Self(Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase())
    }

    /// Leaves out of `filter` the calls that can have no error, unless it names states itself.
    pub fn narrow(filter: &mut Filter) {
        use CallState::{Cancelled, Failed, Refused, Uncertain};
        if filter.states.is_empty() {
            filter.states = vec![Refused, Failed, Cancelled, Uncertain];
        }
    }

    /// Whether an error of `call` holds these words, or these hold all of it. A client puts words
    /// of its own around an error.
    pub fn match_call(&self, call: &CallRecord) -> bool {
        let of_attempts = call.detail.attempts.iter().filter_map(|attempt| attempt.error.as_ref());
        call.detail.message.iter().chain(of_attempts).any(|error| {
            let Self(error) = Self::new(error);
            error.contains(&self.0) || (error.len() >= MIN_QUOTED_BYTES && self.0.contains(&error))
        })
    }
}

/// What a text leads to.
#[derive(Debug, Serialize, ToSchema)]
pub struct Found {
    /// `call`, `approval` or `run`, which `name` names; `tool`, if `name` is part of a tool's; or
    /// else `error`, for words to look for among errors.
    pub kind: &'static str,
    pub name: String,
}

/// The words of `text` that have the form of an id: of a call, a request, a trace or a session.
fn ids_in(text: &str) -> Vec<&str> {
    // An error names its own call in this way, after any others that it speaks of.
    let own = text.rsplit_once("call_id=").map_or("", |(_, rest)| rest);
    let words =
        [own, text].into_iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    let plain = words.filter_map(id_ending);
    let hyphenated = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    let uuids = hyphenated.filter(|word| word.len() == UUID_CHARS);
    plain.chain(uuids).take(MAX_IDS).collect()
}

/// The id that `word` ends with. In a log or an address, the rest of an escape such as `\n` or `%3D`
/// can come before it.
fn id_ending(word: &str) -> Option<&str> {
    let starts = [ULID_LEN, TRACE_ID_CHARS].into_iter().filter_map(|id| word.len().checked_sub(id));
    word.get(starts.filter(|start| *start <= 2).min()?..)
}

/// The first call whose id, or whose trace's id, is in `text`.
pub async fn find_in_text(
    ledger: &LedgerReader,
    text: &str,
    operator: &Operator,
) -> Result<CallRecord, CallError> {
    for id in ids_in(text) {
        match find_for(ledger, id, operator).await {
            Err(CallError::NoSuchCall(_)) => {}
            found => return found,
        }
    }
    Err(CallError::NoSuchCall(text.to_owned()))
}

pub async fn look_up(
    config: &Config,
    store: &Store,
    text: &str,
    operator: &Operator,
) -> Result<Found, StoreError> {
    let text = text.trim();
    let ledger = &store.reader();
    let found = |kind, name: &str| Ok(Found { kind, name: name.to_owned() });
    match find_in_text(ledger, text, operator).await {
        Ok(call) => return found("call", &call.id),
        Err(CallError::Store(error)) => return Err(error),
        Err(_) => {}
    }
    let ids = ids_in(text);
    for id in &ids {
        match approvals::find(config, store, id, operator).await {
            Ok((request, _)) => return found("approval", &request.id),
            Err(RulingError::Store(error)) => return Err(error),
            Err(_) => {}
        }
    }
    let has_call = async |filter| {
        let filter = Filter { groups: operator.visibility.narrow(None), ..filter };
        Ok::<_, StoreError>(ledger.calls(filter, Some(1)).try_next().await?.is_some())
    };
    let name = Some(text).filter(|text| is_run_name(text));
    for run in name.into_iter().chain(ids) {
        if has_call(Filter { run: Some(run.to_owned()), ..Filter::default() }).await? {
            return found("run", run);
        }
    }
    if let Some(name) = name
        && has_call(Filter { tool: Some(part_of_name(name)), ..Filter::default() }).await?
    {
        return found("tool", name);
    }
    found("error", text)
}
