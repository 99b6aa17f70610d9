//! Requests for approval, and the rulings on them.
//!
//! One row is first the request and then its ruling. It is open until someone rejects it or it has
//! all the approvals that its rules demand, and in force from then until it expires or is spent. A
//! single-use approval is spent by the admission of its call, and a rejection by the call that it
//! answers. A request whose call has been let through by something else is spent without a ruling,
//! or approving it would let that call pass a second time.

mod record;
mod rules;
mod votes;

use std::time::{Duration, SystemTime};

pub(crate) use rules::OpenRequests;
use serde::{Deserialize, Serialize};
use toolgate_core::micros;
use toolgate_policy::guard::is_portable_grant;
use toolgate_policy::{Approver, GrantLimit, RuleTerms, is_target_grant};
use votes::Vote;
pub use votes::{Decided, Decider, NewRuling, RulingRefusal, RulingTarget};

use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;
use crate::{Store, clock};

/// The first moment of the year 9999, in microseconds.
const NEVER: i64 = 253_370_764_800_000_000;
/// A page of approvals ends once it holds this much.
pub(crate) const PAGE_BYTES: i64 = 1 << 20;
/// What an approval counts for in a page, beside its arguments.
pub(crate) const LISTED_BYTES: i64 = 1024;

/// A call that needs approval: all that an approval is bound to.
#[derive(Debug, Clone)]
pub struct ApprovalRequest {
    pub principal: String,
    /// The caller's groups at the time.
    pub groups: Vec<String>,
    pub run: String,
    pub tool: String,
    pub schema_hash: String,
    /// The hash of the arguments as they are spelt, so `2.0` is not the `2` that was approved.
    pub exact_hash: String,
    /// The ids of the rules that ask, and the grant of each of the guard's concerns.
    pub rules: Vec<String>,
    /// The terms of the rules that ask. A row of an earlier version has none.
    pub terms: Vec<RuleTerms>,
    pub approver: Approver,
    /// It is not stored, as the policy that is in force decides it each time.
    pub max_grant: GrantLimit,
    pub reason: String,
}

/// A stored request, with its ruling if it has one.
#[derive(Debug, Clone)]
pub struct Approval {
    pub id: String,
    pub ask: ApprovalRequest,
    /// Ties a client's answer to the question that it was shown.
    pub nonce: String,
    pub requested_at: SystemTime,
    pub expires_at: SystemTime,
    pub ruling: Option<Ruling>,
    /// Whoever rejected it, or gave the last approval that it needed.
    pub decided_by: Option<String>,
    /// Whether `decided_by` came with a credential of their own. Earlier versions did not say.
    pub is_authenticated: Option<bool>,
    /// What the person who rejected it wants the model to know.
    pub rejection_reason: Option<String>,
    /// The id of the wider approval that has closed it.
    pub answered_by: Option<String>,
    /// The approvals so far, in order.
    pub(crate) votes: Vec<Vote>,
    /// The ruling is that of the caller's own user.
    pub(crate) by_user: bool,
    pub(crate) is_spent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    Approved(GrantScope),
    Rejected,
}

/// How far an approval reaches, from the narrowest on. All are for one principal and one version
/// of one tool, and some [for the same arguments](ApprovalRequest::is_for_arguments) too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrantScope {
    /// These arguments, one time.
    Once,
    /// Any number of calls, in the run that asked.
    Run,
    /// Any number of calls, until it expires.
    Time,
    /// Any number of calls, until it is taken back.
    Always,
}

/// What [`Store::request_approval`] found or did.
#[derive(Debug)]
pub enum RequestOutcome {
    /// A ruling applies to the call, or its request was open already.
    Found(Approval),
    Opened(Approval),
    /// The principal has too many requests open.
    TooMany,
}

#[derive(Debug)]
pub struct ListedApproval {
    pub approval: Approval,
    /// The arguments of the call that asked, as JSON text.
    pub arguments: String,
}

/// A page holds the approvals that sort after this time and id.
pub(crate) struct PageStart {
    pub requested_at: i64,
    pub id: String,
}

impl Store {
    /// The ruling that applies to this call, or else its open request, which is opened if need be.
    /// The ledger records each one that is opened.
    pub async fn request_approval(
        &self,
        request: &ApprovalRequest,
        arguments: String,
        lifetime: Duration,
    ) -> Result<RequestOutcome> {
        let find_or_open = self.backend().request_approval(request, arguments, lifetime);
        let outcome = self.perform(StoreOperation::RequestApproval, find_or_open).await?;
        if let RequestOutcome::Opened(approval) = &outcome {
            self.append_event(approval.requested_event());
        }
        Ok(outcome)
    }

    /// The ruling that applies to this call, or else its open request.
    pub async fn approval_for(&self, request: &ApprovalRequest) -> Result<Option<Approval>> {
        self.perform(StoreOperation::ApprovalFor, self.backend().approval_for(request)).await
    }

    /// The request with this id, whatever its state, unless it has expired.
    pub async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        self.perform(StoreOperation::Approval, self.backend().approval(id)).await
    }

    /// A page of the open requests, and with `all` of the rulings in force too, oldest first. It
    /// begins past `after`, holds about 1 MiB beside its last item, and is empty at the end.
    pub async fn approvals(
        &self,
        all: bool,
        after: Option<&Approval>,
    ) -> Result<Vec<ListedApproval>> {
        let start = match after {
            Some(last) => {
                PageStart { requested_at: micros(last.requested_at), id: last.id.clone() }
            }
            None => PageStart { requested_at: i64::MIN, id: String::new() },
        };
        self.backend().approvals(all, start).await
    }

    /// The approvals that let more than one call of this run pass, and that `approver` and
    /// `max_grant` allow.
    pub async fn grants(
        &self,
        principal: &str,
        run: &str,
        approver: Approver,
        max_grant: GrantLimit,
    ) -> Result<Vec<Approval>> {
        let all = self.backend().wide_approvals(principal);
        let mut grants = self.perform(StoreOperation::Grants, all).await?;
        let now = clock::now();
        grants
            .retain(|grant| grant.reaches_run(run) && grant.is_permitted(approver, max_grant, now));
        Ok(grants)
    }

    pub async fn count_open_approvals(&self) -> Result<i64> {
        self.backend().count_open_approvals().await
    }

    /// Stores one person's ruling on an open request, and records it in the ledger. The request
    /// stays open if it needs further approvals. An operator may also take back an approval that is
    /// still in force, and a user's approval that has been used can be widened. An approval of more
    /// than one call closes the other requests that it covers.
    pub async fn decide_approval(
        &self,
        ruling: NewRuling,
    ) -> Result<Result<Decided, RulingRefusal>> {
        let decide = self.backend().decide_approval(ruling.clone());
        let outcome = self.perform(StoreOperation::DecideApproval, decide).await?;
        if let Ok(decided) = &outcome {
            self.append_event(decided.event(&ruling));
        }
        Ok(outcome)
    }

    /// Closes a request that is still open, as its call has no more need of it.
    pub async fn close_request(&self, id: &str) -> Result<()> {
        self.perform(StoreOperation::CloseRequest, self.backend().spend_approval(id, None)).await
    }

    /// Uses up a rejection, which answers one call. The same call after that opens a new request.
    pub async fn use_up_rejection(&self, rejection: &Approval) -> Result<()> {
        let use_up = self.backend().spend_approval(&rejection.id, Some(Ruling::Rejected));
        self.perform(StoreOperation::UseUpRejection, use_up).await
    }
}

impl Ruling {
    const STORED: [Self; 4] = [
        Self::Approved(GrantScope::Once),
        Self::Approved(GrantScope::Run),
        Self::Approved(GrantScope::Time),
        Self::Rejected,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approved(GrantScope::Once) => "once",
            Self::Approved(GrantScope::Run) => "run",
            Self::Approved(GrantScope::Time) => "time",
            Self::Approved(GrantScope::Always) => "always",
            Self::Rejected => "rejected",
        }
    }

    /// The column `ruling`. A grant for always is stored as one for a time that ends [`NEVER`],
    /// which the replicas of the release before can read too.
    pub(crate) fn stored(self) -> &'static str {
        match self {
            Self::Approved(GrantScope::Always) => Self::Approved(GrantScope::Time).as_str(),
            _ => self.as_str(),
        }
    }

    pub(crate) fn from_stored(text: String, expires_at: i64) -> Result<Self> {
        match Self::STORED.into_iter().find(|ruling| ruling.as_str() == text) {
            Some(Self::Approved(GrantScope::Time)) if expires_at == NEVER => {
                Ok(Self::Approved(GrantScope::Always))
            }
            Some(known) => Ok(known),
            None => Err(StoreError::Malformed(format!("the ruling {text:?}"))),
        }
    }
}

impl ApprovalRequest {
    /// Whether an approval covers only these arguments, however long it lasts.
    pub fn is_for_arguments(&self) -> bool {
        self.terms.iter().any(|rule| rule.is_for_arguments)
    }

    /// The column `rules`.
    pub(crate) fn stored_rules(&self) -> String {
        self.rules.join(" ")
    }

    pub(crate) fn rules_from_stored(text: String) -> Vec<String> {
        text.split_terminator(' ').map(String::from).collect()
    }

    /// The column `operator`.
    pub(crate) fn needs_operator(&self) -> bool {
        self.approver == Approver::Operator
    }

    pub(crate) fn approver_from_stored(needs_operator: bool) -> Approver {
        if needs_operator { Approver::Operator } else { Approver::User }
    }
}

impl Approval {
    /// Whether it still waits for a ruling.
    pub fn is_open(&self) -> bool {
        self.ruling.is_none() && !self.is_spent
    }

    /// Whether the question was about destinations or targets, so that a wider grant covers no
    /// others.
    pub fn is_for_destinations(&self) -> bool {
        self.ask.rules.iter().any(|id| is_portable_grant(id) || is_target_grant(id))
    }
}
