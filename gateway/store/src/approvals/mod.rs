//! Requests for approval, and the rulings on them.
//!
//! One row is first the request and then its ruling. It is open until someone rules on it, and in
//! force from then until it expires or is spent. A single-use approval is spent by the admission
//! of its call, and a rejection by the call that it answers.

mod rules;

use std::time::{Duration, SystemTime};

pub(crate) use rules::{NewRuling, OpenRequests};
use serde_json::json;
use toolgate_core::{Event, micros};
use toolgate_policy::guard::is_portable_grant;
use toolgate_policy::is_target_grant;
use toolgate_policy::{Approver, GrantLimit};
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::text::visible_json;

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
    pub run: String,
    pub tool: String,
    pub schema_hash: String,
    /// The hash of the arguments as they are spelt, so `2.0` is not the `2` that was approved.
    pub exact_hash: String,
    /// The ids of the rules that ask, and the grant of each of the guard's concerns.
    pub rules: Vec<String>,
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
    pub decided_by: Option<String>,
    /// The ruling is that of the caller's own user.
    pub(crate) by_user: bool,
    pub(crate) is_spent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    Approved(GrantScope),
    Rejected,
}

/// How far an approval reaches. All are for one principal and one version of one tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GrantScope {
    /// These arguments, one time.
    Once,
    /// Any arguments, in the run that asked.
    Run,
    /// Any arguments, until it expires.
    Time,
    /// Any arguments, until it is taken back.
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

/// Who rules on a request.
#[derive(Debug, Clone)]
pub struct Decider {
    pub name: String,
    /// The ruling counts as that of the caller's own user, who cannot answer for an operator.
    pub is_user: bool,
}

/// Why a ruling was not stored.
#[derive(Debug, PartialEq, Eq)]
pub enum RulingRefusal {
    /// There is none with this id, or it has expired.
    NoRequest,
    AlreadyDecided {
        by: String,
    },
    /// A user cannot answer this request.
    NeedsOperator,
}

/// A page holds the approvals that sort after this time and id.
pub(crate) struct PageStart {
    pub requested_at: i64,
    pub id: String,
}

impl Store {
    /// The ruling that applies to this call, or else its open request, which is opened if need be.
    pub async fn request_approval(
        &self,
        request: &ApprovalRequest,
        arguments: String,
        lifetime: Duration,
    ) -> Result<RequestOutcome> {
        let find_or_open = self.backend().request_approval(request, arguments, lifetime);
        self.perform(StoreOperation::RequestApproval, find_or_open).await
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

    /// Rules on an open request, for `lifetime` from now, and records that in the ledger. An
    /// operator may also reject one whose approval is still in force, and a user's approval that
    /// has been used can be widened.
    pub async fn decide_approval(
        &self,
        id: &str,
        ruling: Ruling,
        lifetime: Duration,
        decider: Decider,
    ) -> Result<Result<Approval, RulingRefusal>> {
        let decision = NewRuling { id: id.to_owned(), ruling, lifetime, decider };
        let decide = self.backend().decide_approval(decision);
        let decided = self.perform(StoreOperation::DecideApproval, decide).await?;
        if let Ok(approval) = &decided {
            self.append_event(approval.event());
        }
        Ok(decided)
    }

    /// Uses up a rejection, which answers one call. The same call after that opens a new request.
    pub async fn use_up_rejection(&self, rejection: &Approval) -> Result<()> {
        let use_up = self.backend().use_up_rejection(&rejection.id);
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
    /// Whether the question was about destinations or targets, so that a wider grant covers no
    /// others.
    pub fn is_for_destinations(&self) -> bool {
        self.ask.rules.iter().any(|id| is_portable_grant(id) || is_target_grant(id))
    }

    pub fn to_json(&self) -> serde_json::Value {
        let time = |time| humantime::format_rfc3339_seconds(time).to_string();
        let (state, grant) = match self.ruling {
            None => ("open", None),
            Some(Ruling::Rejected) => ("rejected", None),
            Some(granted) => ("approved", Some(granted.as_str())),
        };
        json!({
            "id": self.id,
            "tool": self.ask.tool,
            "principal": self.ask.principal,
            "run": self.ask.run,
            "schema_hash": self.ask.schema_hash,
            "rules": self.ask.rules,
            "reason": self.ask.reason,
            "approver": self.ask.approver,
            "state": state,
            "grant": grant,
            "decided_by": self.decided_by,
            "requested_at": time(self.requested_at),
            "expires_at": time(self.expires_at),
        })
    }

    /// The same with the call's `arguments`, which are JSON text.
    pub fn to_json_with(&self, arguments: &str) -> String {
        let own = self.to_json().to_string();
        let mut object = ObjectWriter::default();
        object.extend(Object::parse(&own).unwrap_or_default().members());
        visible_json(&object.raw("arguments", arguments).finish())
    }

    /// The ledger's record of the ruling.
    pub fn event(&self) -> Event {
        let name = if self.ruling == Some(Ruling::Rejected) { "rejected" } else { "approved" };
        let detail = json!({
            "approval": self.id,
            "principal": self.ask.principal,
            "tool": self.ask.tool,
            "by": self.decided_by,
            "ruling": self.ruling.map(Ruling::as_str),
        });
        Event::now(name, detail)
    }
}
