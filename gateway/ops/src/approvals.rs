//! Listing requests for approval, and ruling on them.
//!
//! An operator who is also the caller counts as that call's user and no more: they can approve it
//! only where the rules let a user answer. Anyone may reject their own request.

use std::str::FromStr;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use toolgate_config::Config;
use toolgate_engine::Preview;
use toolgate_policy::GrantLimit;
use toolgate_store::{
    Approval, Decider, GrantScope, ListedApproval, Ruling, RulingRefusal, Store, StoreError,
};
use toolgate_wire::json::{Object, ObjectWriter};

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
    /// Any arguments, until it is taken back.
    Always,
}

#[derive(Debug, thiserror::Error)]
#[error("write `run`, `always`, or a time from 1 s to 30 days")]
pub struct InvalidScope;

impl FromStr for ApprovalScope {
    type Err = InvalidScope;

    fn from_str(text: &str) -> Result<Self, InvalidScope> {
        if text.eq_ignore_ascii_case("run") {
            return Ok(Self::Run);
        }
        if text.eq_ignore_ascii_case("always") {
            return Ok(Self::Always);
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
    #[error("`max_grant` allows no approval of this request beyond {0}")]
    TooWide(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A request, as an operator is shown it.
#[derive(Debug)]
pub struct ShownRequest {
    pub approval: Approval,
    /// The arguments of the call that asked, as JSON text.
    pub arguments: String,
    /// For an open request to change a file.
    pub preview: Option<Preview>,
}

/// What the diffs in a list of requests may show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffSource {
    /// Only what the caller has sent.
    Arguments,
    /// The text of this machine's files too, which is for those who may rule.
    Files,
}

impl ShownRequest {
    pub fn to_json(&self) -> String {
        let json = self.approval.to_json_with(&self.arguments);
        let Some(Preview { diff, notes, .. }) = &self.preview else { return json };
        ObjectWriter::default()
            .extend(Object::parse(&json).unwrap_or_default().members())
            .string("diff", diff)
            .raw("diff_notes", &serde_json::json!(notes).to_string())
            .finish()
    }
}

/// Like [`list`], with the diff of each request to change a file.
pub fn list_with_diffs(
    store: &Store,
    all: bool,
    source: DiffSource,
) -> BoxStream<'_, Result<ShownRequest, StoreError>> {
    let show = move |ListedApproval { approval, arguments }| {
        let stored = (source == DiffSource::Files).then(|| store.previews());
        let with_preview = move || {
            let make = || Preview::of_request(&approval.ask, &arguments, stored.as_ref());
            let preview = approval.ruling.is_none().then(make).flatten();
            ShownRequest { approval, arguments, preview }
        };
        tokio::task::spawn_blocking(with_preview).map_err(|_| StoreError::Closed)
    };
    list(store, all).and_then(show).boxed()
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
    let max_grant = config.max_grant(&request.ask.rules);
    let expire = config.gateway.approvals.expire;
    let (ruling, lifetime) = match answer {
        ApprovalAnswer::Reject => (Ruling::Rejected, expire),
        ApprovalAnswer::Approve(scope) => {
            let (scope, lifetime) = match scope {
                ApprovalScope::Once => (GrantScope::Once, expire),
                ApprovalScope::Run => (GrantScope::Run, GrantScope::lifetime_of_run(max_grant)),
                ApprovalScope::Time(time) => (GrantScope::Time, time),
                ApprovalScope::Always => (GrantScope::Always, Duration::MAX),
            };
            if !scope.is_within(max_grant, lifetime) {
                return Err(RulingError::TooWide(widest(max_grant)));
            }
            (Ruling::Approved(scope), lifetime)
        }
    };
    let is_user = ruling != Ruling::Rejected && operator.is(&request.ask.principal);
    let decider = Decider { name: operator.name.clone(), is_user };
    store.decide_approval(&id, ruling, lifetime, decider).await?.map_err(|refusal| match refusal {
        RulingRefusal::NoRequest => RulingError::NoRequest(id),
        RulingRefusal::AlreadyDecided { by } => RulingError::AlreadyDecided { id, by },
        RulingRefusal::NeedsOperator => RulingError::OwnRequest,
    })
}

fn widest(limit: GrantLimit) -> String {
    match limit {
        GrantLimit::Once => "one call".to_owned(),
        GrantLimit::Run => "its run".to_owned(),
        GrantLimit::Time(time) => humantime::format_duration(time).to_string(),
        GrantLimit::Always => "always".to_owned(),
    }
}
