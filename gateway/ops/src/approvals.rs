//! Listing requests for approval, and ruling on them.
//!
//! An operator who is also the caller counts as that call's user and no more: they can approve it
//! once, and only where the rules let a user answer. Anyone may reject their own request.

use std::str::FromStr;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use toolgate_config::Config;
use toolgate_store::{
    Approval, Decider, GrantScope, ListedApproval, Ruling, RulingRefusal, Store, StoreError,
};

use crate::Operator;

const MAX_GRANT_SECONDS: u64 = 30 * 86_400;

/// An operator's answer to a request.
#[derive(Debug, Clone, Copy)]
pub enum ApprovalAnswer {
    Approve(ApprovalScope),
    /// Refuses the call, or takes back an approval that is still in force.
    Reject,
}

/// Which calls an approval lets through.
#[derive(Debug, Clone, Copy, Default)]
pub enum ApprovalScope {
    /// These arguments, one time.
    #[default]
    Once,
    /// Any arguments, in the run that asked.
    Run,
    /// Any arguments, for this long.
    Time(Duration),
}

#[derive(Debug, thiserror::Error)]
#[error("write `run`, or a time from 1 s to 30 days")]
pub struct InvalidScope;

impl FromStr for ApprovalScope {
    type Err = InvalidScope;

    fn from_str(text: &str) -> Result<Self, InvalidScope> {
        if text.eq_ignore_ascii_case("run") {
            return Ok(Self::Run);
        }
        match humantime::parse_duration(text) {
            Ok(time) if (1..=MAX_GRANT_SECONDS).contains(&time.as_secs()) => Ok(Self::Time(time)),
            _ => Err(InvalidScope),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RulingError {
    #[error("there is no request {0}, or it has expired")]
    NoRequest(String),
    #[error("the request {id} has been decided already, by {by}")]
    AlreadyDecided { id: String, by: String },
    #[error("the request is your own, so another operator must approve it")]
    OwnRequest,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The open requests, and with `all` the rulings in force too, oldest first.
pub fn list(store: &Store, all: bool) -> BoxStream<'_, Result<ListedApproval, StoreError>> {
    let pages = stream::try_unfold(None, move |after: Option<Approval>| async move {
        let page = store.approvals(all, after.as_ref()).await?;
        let last = page.last().map(|listed| listed.approval.clone());
        Ok::<_, StoreError>(last.map(|last| (stream::iter(page).map(Ok), Some(last))))
    });
    pages.try_flatten().boxed()
}

/// Stores the operator's answer to the request `id`, and records it in the ledger.
pub async fn rule(
    config: &Config,
    store: &Store,
    id: &str,
    answer: ApprovalAnswer,
    operator: &Operator,
) -> Result<Approval, RulingError> {
    let id = id.trim().to_uppercase();
    let Some(request) = store.approval(&id).await? else {
        return Err(RulingError::NoRequest(id));
    };
    let is_user = match answer {
        ApprovalAnswer::Reject => false,
        ApprovalAnswer::Approve(_) if !operator.is(&request.ask.principal) => false,
        ApprovalAnswer::Approve(ApprovalScope::Once) => true,
        ApprovalAnswer::Approve(_) => return Err(RulingError::OwnRequest),
    };
    let ruling = match answer {
        ApprovalAnswer::Approve(ApprovalScope::Once) => Ruling::Approved(GrantScope::Once),
        ApprovalAnswer::Approve(ApprovalScope::Run) => Ruling::Approved(GrantScope::Run),
        ApprovalAnswer::Approve(ApprovalScope::Time(_)) => Ruling::Approved(GrantScope::Time),
        ApprovalAnswer::Reject => Ruling::Rejected,
    };
    let lifetime = match answer {
        ApprovalAnswer::Approve(ApprovalScope::Time(time)) => time,
        _ => config.gateway.approvals.expire,
    };
    let decider = Decider { name: operator.name.clone(), is_user };
    store.decide_approval(&id, ruling, lifetime, decider).await?.map_err(|refusal| match refusal {
        RulingRefusal::NoRequest => RulingError::NoRequest(id),
        RulingRefusal::AlreadyDecided { by } => RulingError::AlreadyDecided { id, by },
        RulingRefusal::NeedsOperator => RulingError::OwnRequest,
    })
}
