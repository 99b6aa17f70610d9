//! The requests and the grants that an operator may see, and what a grant would let pass.

use std::collections::HashSet;
use std::future::ready;

use futures_util::TryFutureExt;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use serde::Serialize;
use toolgate_config::{Config, Role};
use toolgate_core::cpu_bound;
use toolgate_engine::{Awaited, Preview, ongoing_calls};
use toolgate_policy::GrantLimit;
use toolgate_store::{Approval, ListedApproval, Ruling, Store, StoreError};
use toolgate_wire::json::{Object, ObjectWriter, gist};
use utoipa::ToSchema;

use super::{ApprovalScope, RulingError, find, grant_within, may_see, terms_of, widest};
use crate::Operator;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    Open,
    /// The approvals that are in force.
    Grants,
    /// The open requests, and all rulings in force.
    All,
}

/// A request, as an operator is shown it.
#[derive(Debug)]
pub struct ShownRequest {
    pub approval: Approval,
    /// The arguments of the call that asked, as JSON text.
    pub arguments: String,
    /// For an open request to change a file.
    pub preview: Option<Preview>,
    /// A call is being held for the ruling.
    pub caller_waits: bool,
}

/// An open request that the approval of another would answer too.
#[derive(Debug, Serialize, ToSchema)]
pub struct CoveredRequest {
    pub id: String,
    pub run: String,
    /// Its arguments in one line.
    pub gist: String,
    /// Its call is being held, and would run at once.
    pub caller_waits: bool,
}

impl ShownRequest {
    pub fn to_json(&self) -> String {
        let json = self.approval.to_json_with(&self.arguments);
        let max_grant = match self.approval.ask.max_grant {
            GrantLimit::Once => "once".to_owned(),
            GrantLimit::Run => "run".to_owned(),
            limit => widest(limit),
        };
        let mut object = ObjectWriter::default();
        object.extend(Object::parse(&json).unwrap_or_default().members());
        object.string("max_grant", &max_grant);
        object.raw("caller_waits", &self.caller_waits.to_string());
        if let Some(Preview { diff, notes, .. }) = &self.preview {
            object.string("diff", diff).raw("diff_notes", &serde_json::json!(notes).to_string());
        }
        object.finish()
    }
}

/// The selected rows that `operator` may see, oldest first. A viewer's diffs show only what the
/// caller has sent, and nothing of this machine's files.
pub async fn list_shown<'a>(
    config: &'a Config,
    store: &'a Store,
    selection: Selection,
    operator: &'a Operator,
) -> Result<BoxStream<'a, Result<ShownRequest, StoreError>>, StoreError> {
    let awaited = awaited_requests(store).await?;
    let is_selected = move |listed: &ListedApproval| {
        let is_grant = matches!(listed.approval.ruling, Some(Ruling::Approved(_)));
        ready(is_grant || selection != Selection::Grants)
    };
    let show = move |ListedApproval { approval, arguments }| {
        let stored = (operator.role >= Role::Approver).then(|| store.previews());
        let caller_waits = approval.is_open() && awaited.contains(&approval.id);
        let with_preview = move || {
            let make = || Preview::of_request(&approval.ask, &arguments, stored.as_ref());
            let preview = approval.is_open().then(make).flatten();
            ShownRequest { approval, arguments, preview, caller_waits }
        };
        tokio::task::spawn_blocking(with_preview).map_err(|_| StoreError::Closed)
    };
    let visible = list_for(config, store, selection != Selection::Open, operator);
    Ok(visible.try_filter(is_selected).and_then(show).boxed())
}

/// The other open requests that approving the request `id` for `scope` would answer.
pub async fn covered_by(
    config: &Config,
    store: &Store,
    id: &str,
    scope: ApprovalScope,
    operator: &Operator,
) -> Result<Vec<CoveredRequest>, RulingError> {
    let (mut request, terms) = find(config, store, id, operator).await?;
    let max_grant = config.max_grant(&request.ask.rules, &terms);
    let (scope, _) = grant_within(max_grant, scope, config.gateway.approvals.expire)?;
    request.update_terms(terms);
    let awaited = awaited_requests(store).await?;
    let if_covered = |ListedApproval { approval, arguments }| {
        let covered = request.would_answer(scope, &approval).then(|| CoveredRequest {
            gist: cpu_bound(arguments.len(), || gist(&arguments)),
            caller_waits: awaited.contains(&approval.id),
            id: approval.id,
            run: approval.ask.run,
        });
        ready(Ok(covered))
    };
    Ok(list(store, false).try_filter_map(if_covered).try_collect().await?)
}

/// The ids of the requests that a call is being held for, by any gateway.
async fn awaited_requests(store: &Store) -> Result<HashSet<String>, StoreError> {
    let awaited = ongoing_calls(store).await?.into_iter().filter_map(|call| match call.awaits {
        Awaited::Approval(request) => Some(request),
        _ => None,
    });
    Ok(awaited.collect())
}

/// The number of open requests that `operator` may see.
pub async fn count_open(
    config: &Config,
    store: &Store,
    operator: &Operator,
) -> Result<i64, StoreError> {
    if operator.visibility.groups().is_none() {
        return store.count_open_approvals().await;
    }
    list_for(config, store, false, operator).try_fold(0, |count, _| ready(Ok(count + 1))).await
}

/// Like [`list`]: those that `operator` may see, under the terms that are in force.
fn list_for<'a>(
    config: &'a Config,
    store: &'a Store,
    all: bool,
    operator: &'a Operator,
) -> BoxStream<'a, Result<ListedApproval, StoreError>> {
    let if_visible = move |mut listed: ListedApproval| {
        let terms = terms_of(config, &listed.approval);
        let is_visible = may_see(operator, &listed.approval, &terms);
        listed.approval.ask.max_grant = config.max_grant(&listed.approval.ask.rules, &terms);
        listed.approval.update_terms(terms);
        ready(Ok(is_visible.then_some(listed)))
    };
    list(store, all).try_filter_map(if_visible).boxed()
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
