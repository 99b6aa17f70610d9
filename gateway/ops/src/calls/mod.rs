//! Finding calls in the ledger, and resolving those whose outcome is uncertain.
//!
//! An uncertain write blocks its own repeats. Resolving it as failed lifts that block, so nobody
//! may resolve a call of their own principal.

mod contents;
mod page;
mod search;

use std::str::FromStr;

pub use contents::{CallContents, contents};
pub use page::{CallPage, ListedCall, ongoing, page, widen_tool};
pub use search::{ErrorWords, Found, find_in_text, look_up};
use toolgate_config::Config;
use toolgate_core::{CallRecord, CallState, Resolution};
use toolgate_store::{LedgerReader, Settlement, StoreError};
use toolgate_telemetry::call_of_trace;

use crate::{Operator, storable_note};

/// How an uncertain call ended, as an operator has found by checking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VerifiedOutcome {
    Succeeded,
    Failed,
}

impl VerifiedOutcome {
    pub fn state(self) -> CallState {
        match self {
            Self::Succeeded => CallState::Succeeded,
            Self::Failed => CallState::Failed,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("write `succeeded` or `failed`")]
pub struct InvalidOutcome;

impl FromStr for VerifiedOutcome {
    type Err = InvalidOutcome;

    fn from_str(text: &str) -> Result<Self, InvalidOutcome> {
        match CallState::parse(text) {
            Some(CallState::Succeeded) => Ok(Self::Succeeded),
            Some(CallState::Failed) => Ok(Self::Failed),
            _ => Err(InvalidOutcome),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the ledger has no call {0}")]
    NoSuchCall(String),
    #[error("the call is your own, so another operator must resolve it")]
    OwnCall,
    #[error("the call {id} is `{}`, and only an uncertain one can be resolved", state.as_str())]
    NotUncertain { id: String, state: CallState },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The call that has this id, in either letter case, or that began the trace with this id.
pub async fn find(ledger: &LedgerReader, id: &str) -> Result<CallRecord, CallError> {
    let call_id = call_of_trace(id.trim()).unwrap_or_else(|| id.trim().to_uppercase());
    ledger.call(&call_id).await?.ok_or_else(|| CallError::NoSuchCall(id.to_owned()))
}

/// Like [`find`], but a call that `operator` may not see is answered like one that there is not.
pub async fn find_for(
    ledger: &LedgerReader,
    id: &str,
    operator: &Operator,
) -> Result<CallRecord, CallError> {
    let call = find(ledger, id).await?;
    if !operator.visibility.covers(&call.detail.groups) {
        return Err(CallError::NoSuchCall(id.to_owned()));
    }
    Ok(call)
}

/// Records how the uncertain call `id` ended. Returns the ids of all calls that this settles.
pub async fn resolve(
    config: &Config,
    ledger: &LedgerReader,
    id: &str,
    outcome: VerifiedOutcome,
    note: Option<&str>,
    operator: &Operator,
) -> Result<Vec<String>, CallError> {
    // A call that a dead process left `started` is uncertain, whether or not anyone has noticed.
    ledger.settle_orphans().await?;
    let call = find_for(ledger, id, operator).await?;
    if operator.is(&call.principal) {
        return Err(CallError::OwnCall);
    }
    let settlement = Settlement {
        id: call.id.clone(),
        state: outcome.state(),
        resolution: Resolution::now(operator.name.clone(), storable_note(config, note)),
        answer: None,
    };
    let settled = ledger.settle(settlement).await?;
    if settled.is_empty() {
        let CallRecord { id, state, .. } = find(ledger, &call.id).await?;
        return Err(CallError::NotUncertain { id, state });
    }
    Ok(settled)
}
