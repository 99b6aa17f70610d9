//! The requests and the grants that an operator may see, and what a grant would let pass.

use std::collections::HashMap;
use std::future::ready;

use futures_util::TryFutureExt;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use serde::Serialize;
use toolgate_config::{Capture, Config, Role, SEPARATOR};
use toolgate_core::cpu_bound;
use toolgate_engine::{Awaited, Preview, ongoing_calls};
use toolgate_policy::GrantLimit;
use toolgate_store::{Approval, ApprovalRequest, ListedApproval, Ruling, Store, StoreError};
use toolgate_wire::json::{Object, ObjectWriter, gist};
use utoipa::ToSchema;

use super::{ApprovalScope, RulingError, find, grant_within, may_see, terms_of, widest};
use crate::Operator;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection<'a> {
    Open,
    /// The request with this id, if it is open.
    Request(&'a str),
    /// The approvals that are in force.
    Grants,
    /// The open requests, and all rulings in force.
    All,
}

/// A request, as an operator is shown it.
#[derive(Debug)]
pub struct ShownRequest {
    pub approval: Approval,
    /// The arguments of the call that asked, as JSON text. Once it is decided they are `null` for a
    /// tool of which nothing is to be kept.
    pub arguments: String,
    /// For an open request to change a file.
    pub preview: Option<Preview>,
    /// The calls that are being held for the ruling. Identical ones share a request.
    pub waiting_calls: usize,
    /// Its call would be refused whatever the ruling, as its tool or its caller is suspended.
    pub is_suspended: bool,
}

/// What an approval of more than one call would let pass at once.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Coverage {
    /// The calls that are being held for the request itself.
    pub waiting_calls: usize,
    pub covers: Vec<CoveredRequest>,
}

/// An open request that the approval of another would answer too.
#[derive(Debug, Serialize, ToSchema)]
pub struct CoveredRequest {
    pub id: String,
    pub run: String,
    /// Its arguments in one line.
    pub gist: String,
    /// The calls that are being held for it.
    pub waiting_calls: usize,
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
        object.raw("waiting_calls", &self.waiting_calls.to_string());
        object.raw("suspended", &self.is_suspended.to_string());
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
    selection: Selection<'a>,
    operator: &'a Operator,
) -> Result<BoxStream<'a, Result<ShownRequest, StoreError>>, StoreError> {
    let waiting = WaitingCalls::read(store).await?;
    let suspensions = store.stopped().await?.suspensions;
    let is_selected = move |ListedApproval { approval, .. }: &ListedApproval| {
        ready(match selection {
            Selection::Open | Selection::All => true,
            Selection::Request(id) => approval.id.eq_ignore_ascii_case(id),
            Selection::Grants => matches!(approval.ruling, Some(Ruling::Approved(_))),
        })
    };
    let show = move |ListedApproval { approval, mut arguments }| {
        let ApprovalRequest { principal, tool, .. } = &approval.ask;
        if !approval.is_open() && config.capture_for(tool) == Capture::None {
            arguments = "null".to_owned();
        }
        let (namespace, _) = tool.split_once(SEPARATOR).unwrap_or_default();
        let is_suspended = suspensions.iter().any(|it| it.stops_names(principal, namespace, tool));
        let waiting_calls = if approval.is_open() { waiting.on(&approval.id) } else { 0 };
        let stored = (operator.role >= Role::Approver).then(|| store.previews());
        let with_preview = move || {
            let make = || Preview::of_request(&approval.ask, &arguments, stored.as_ref());
            let preview = approval.is_open().then(make).flatten();
            ShownRequest { approval, arguments, preview, waiting_calls, is_suspended }
        };
        tokio::task::spawn_blocking(with_preview).map_err(|_| StoreError::Closed)
    };
    let with_rulings = matches!(selection, Selection::Grants | Selection::All);
    let visible = list_for(config, store, with_rulings, operator);
    Ok(visible.try_filter(is_selected).and_then(show).boxed())
}

/// What approving the request `id` for `scope` would let pass.
pub async fn covered_by(
    config: &Config,
    store: &Store,
    id: &str,
    scope: ApprovalScope,
    operator: &Operator,
) -> Result<Coverage, RulingError> {
    let (mut request, terms) = find(config, store, id, operator).await?;
    let max_grant = config.max_grant(&request.ask.rules, &terms);
    let (scope, _) = grant_within(max_grant, scope, config.gateway.approvals.expire)?;
    request.update_terms(terms);
    let waiting = WaitingCalls::read(store).await?;
    let if_covered = |ListedApproval { approval, arguments }| {
        let covered = request.would_answer(scope, &approval).then(|| CoveredRequest {
            gist: cpu_bound(arguments.len(), || gist(&arguments)),
            waiting_calls: waiting.on(&approval.id),
            id: approval.id,
            run: approval.ask.run,
        });
        ready(Ok(covered))
    };
    let covers = list(store, false).try_filter_map(if_covered).try_collect().await?;
    Ok(Coverage { waiting_calls: waiting.on(&request.id), covers })
}

/// How many calls are being held for each request, by all gateways.
struct WaitingCalls(HashMap<String, usize>);

impl WaitingCalls {
    async fn read(store: &Store) -> Result<Self, StoreError> {
        let mut counts = HashMap::new();
        for call in ongoing_calls(store).await? {
            if let Awaited::Approval(request) = call.awaits {
                *counts.entry(request).or_default() += 1;
            }
        }
        Ok(Self(counts))
    }

    fn on(&self, request: &str) -> usize {
        self.0.get(request).copied().unwrap_or_default()
    }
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
