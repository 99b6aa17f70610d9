//! What keeps a call from running twice.
//!
//! Three tables follow a call's entries, in the transaction that writes each:
//!
//! | Table | Has a row | So that |
//! |---|---|---|
//! | `open_calls` | While the call is `started` | A dead process's calls are found |
//! | `doubts` | While it is `uncertain` | The same call is refused until someone settles it |
//! | `idempotency_keys` | For a day, if it may have run | A call with its key gets its result |
//!
//! [`Effects`] says what an entry does to them, and [`EarlierCall`] what a new call finds there.

use std::time::Duration;

use toolgate_core::{CallRecord, CallState, span_micros};

use crate::error::{Result, StoreError};

const KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// The most expired keys that one sweep removes.
pub const KEYS_PER_SWEEP: i64 = 10_000;

/// What a call is compared with earlier ones by.
#[derive(Debug, Clone)]
pub struct RepeatKey {
    /// The hash of the principal, the tool and the arguments.
    pub call_hash: String,
    /// The hash of the caller's idempotency key.
    pub key: Option<String>,
    /// How long an uncertain call stands in the way of the same one.
    pub doubt_lasts: Duration,
}

/// An earlier call, with its id, that this one must not simply repeat.
#[derive(Debug)]
pub enum EarlierCall {
    Uncertain(String),
    /// It had the same key.
    OtherArguments(String),
    /// It has the same key, or is running on another replica, which may have died.
    Running,
    /// It had the same key. With its result, unless a person said that it took effect.
    Done {
        id: String,
        result: Option<String>,
        answered_by: Option<String>,
    },
}

/// An unexpired row of `idempotency_keys`.
pub struct KeyHolder {
    pub id: String,
    pub call_hash: String,
    pub state: String,
    pub result: Option<String>,
    pub answered_by: Option<String>,
}

impl RepeatKey {
    /// What the call that holds this one's idempotency key means for it.
    pub(crate) fn compare_with(&self, holder: KeyHolder) -> Result<EarlierCall> {
        let KeyHolder { id, call_hash, state, result, answered_by } = holder;
        if call_hash != self.call_hash {
            return Ok(EarlierCall::OtherArguments(id));
        }
        match CallState::parse(&state) {
            None => Err(StoreError::Unreadable(id)),
            Some(CallState::Started) => Ok(EarlierCall::Running),
            // A key promises one run for as long as it lasts, however long ago the doubt arose.
            Some(CallState::Uncertain) => Ok(EarlierCall::Uncertain(id)),
            Some(_) => Ok(EarlierCall::Done { id, result, answered_by }),
        }
    }

    /// A doubt about the same call stands in the way if it arose after this time. `None` if only
    /// the idempotency key counts.
    pub(crate) fn doubts_count_since(&self, now: i64) -> Option<i64> {
        if self.doubt_lasts.is_zero() {
            return None;
        }
        Some(now.saturating_sub(span_micros(self.doubt_lasts)))
    }
}

/// What the repeats of a call are known by. `None` if it is safe to repeat.
pub fn fingerprint(call: &CallRecord) -> Option<&str> {
    if call.detail.safe_to_repeat { None } else { call.detail.call_hash.as_deref() }
}

/// What one entry of a call does to the three tables.
pub struct Effects<'a> {
    pub open_call: Option<OpenCallChange>,
    /// A doubt to add, unless the call has one.
    pub doubt: Option<Doubt<'a>>,
    pub key: Option<KeyChange<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenCallChange {
    Open,
    Close,
}

pub struct Doubt<'a> {
    /// The call that this one was a fallback for, or else itself. They are settled together.
    pub root: &'a str,
    pub fingerprint: Option<&'a str>,
}

pub enum KeyChange<'a> {
    /// The call takes the key, from an expired holder if there is one.
    Claim { key: &'a str, expires_at: i64 },
    /// The key gets the call's state and result, if the call still holds it.
    Keep { key: &'a str },
    /// The key comes free, if the call still holds it.
    Release { key: &'a str },
}

impl<'a> Effects<'a> {
    pub fn of(call: &'a CallRecord, now: i64) -> Self {
        let doubt = (call.state == CallState::Uncertain).then(|| Doubt {
            root: call.detail.fallback_for.as_ref().unwrap_or(&call.id),
            fingerprint: fingerprint(call),
        });
        let key = call.detail.idempotency_key.as_deref().map(|key| KeyChange::of(call, key, now));
        Self { open_call: OpenCallChange::of(call), doubt, key }
    }
}

impl OpenCallChange {
    pub fn of(call: &CallRecord) -> Option<Self> {
        match (call.state, call.step) {
            (CallState::Started, _) => Some(Self::Open),
            (_, Some(_)) => Some(Self::Close),
            (_, None) => None,
        }
    }
}

impl<'a> KeyChange<'a> {
    fn of(call: &CallRecord, key: &'a str, now: i64) -> Self {
        let keeps_key = match call.state {
            CallState::Started => {
                return Self::Claim { key, expires_at: now + span_micros(KEY_LIFETIME) };
            }
            CallState::Succeeded => true,
            CallState::Uncertain => !call.detail.safe_to_repeat,
            CallState::Failed | CallState::Refused | CallState::Cancelled => call.result.is_some(),
        };
        if keeps_key { Self::Keep { key } } else { Self::Release { key } }
    }
}

/// A call that was refused although its `started` entry was committed, or may have been. It was
/// never sent, so its open call and its key must be released before anything else is written.
#[derive(Debug)]
pub struct Abandoned {
    pub id: String,
    pub key: Option<String>,
}

impl Abandoned {
    pub fn of(call: &CallRecord) -> Self {
        Self { id: call.id.clone(), key: call.detail.idempotency_key.clone() }
    }
}
