//! A request and its ruling as JSON: in the column `detail`, for operators, and in the ledger.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_core::{ApprovalUse, ApprovedBy, Event};
use toolgate_policy::CHECK_PREFIX;
use toolgate_policy::RuleTerms;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::text::visible_json;

use super::votes::Vote;
use super::{Approval, Decided, NewRuling, Ruling};
use crate::error::{Result, StoreError};

/// The column `detail`. It is null in a row of an earlier version.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredDetail {
    groups: Vec<String>,
    terms: Vec<RuleTerms>,
    votes: Vec<Vote>,
    authenticated: Option<bool>,
    rejection_reason: Option<String>,
    answered_by: Option<String>,
}

impl Approval {
    pub(crate) fn stored_detail(&self) -> Result<String> {
        let detail = StoredDetail {
            groups: self.ask.groups.clone(),
            terms: self.ask.terms.clone(),
            votes: self.votes.clone(),
            authenticated: self.is_authenticated,
            rejection_reason: self.rejection_reason.clone(),
            answered_by: self.answered_by.clone(),
        };
        serde_json::to_string(&detail).map_err(|_| self.malformed())
    }

    /// Completes what was read from the other columns.
    pub(crate) fn with_detail(mut self, stored: Option<String>) -> Result<Self> {
        let Some(json) = stored else { return Ok(self) };
        let detail: StoredDetail = serde_json::from_str(&json).map_err(|_| self.malformed())?;
        self.ask.groups = detail.groups;
        self.ask.terms = detail.terms;
        self.votes = detail.votes;
        self.is_authenticated = detail.authenticated;
        self.rejection_reason = detail.rejection_reason;
        self.answered_by = detail.answered_by;
        Ok(self)
    }

    fn malformed(&self) -> StoreError {
        StoreError::Malformed(format!("the detail of the request {}", self.id))
    }

    /// The groups that any of its rules names.
    pub fn approvers(&self) -> BTreeSet<&String> {
        self.ask.terms.iter().flat_map(|rule| &rule.terms.approvers).collect()
    }

    /// The largest quorum among its rules.
    pub fn quorum(&self) -> usize {
        self.ask.terms.iter().map(|rule| rule.terms.quorum).max().unwrap_or(1)
    }

    pub fn approved_by(&self) -> Vec<ApprovedBy> {
        let voter = |vote: &Vote| ApprovedBy {
            name: vote.name.clone(),
            authenticated: vote.principal.is_some(),
        };
        self.votes.iter().map(voter).collect()
    }

    /// What the ledger entry of a call says of it.
    pub fn summary(&self) -> ApprovalUse {
        ApprovalUse {
            id: self.id.clone(),
            decided_by: self.decided_by.clone(),
            authenticated: self.is_authenticated,
            approved_by: self.approved_by(),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        let (state, grant) = match self.ruling {
            None if self.is_spent => ("answered", None),
            None => ("open", None),
            Some(Ruling::Rejected) => ("rejected", None),
            Some(granted) => ("approved", Some(granted.as_str())),
        };
        json!({
            "id": self.id,
            "tool": self.ask.tool,
            "principal": self.ask.principal,
            "groups": self.ask.groups,
            "run": self.ask.run,
            "schema_hash": self.ask.schema_hash,
            "rules": self.ask.rules,
            "reason": self.ask.reason,
            "approver": self.ask.approver,
            "approvers": self.approvers(),
            "quorum": self.quorum(),
            "approvals_needed": self.approvals_needed(),
            "waiting_for": self.waiting_for(),
            "approved_by": self.approved_by(),
            "state": state,
            "grant": grant,
            "same_arguments": self.ask.is_for_arguments(),
            "same_target": self.is_for_destinations(),
            "used": self.is_spent,
            "answered_by": self.answered_by,
            "decided_by": self.decided_by,
            "authenticated": self.is_authenticated,
            "rejection_reason": self.rejection_reason,
            "requested_at": rfc3339(self.requested_at),
            "expires_at": rfc3339(self.expires_at),
        })
    }

    /// The same with the call's `arguments`, which are JSON text.
    pub fn to_json_with(&self, arguments: &str) -> String {
        let own = self.to_json().to_string();
        let mut object = ObjectWriter::default();
        object.extend(Object::parse(&own).unwrap_or_default().members());
        visible_json(&object.raw("arguments", arguments).finish())
    }

    /// The ledger's record of the request. It has no arguments, as notifications are made of it.
    pub(super) fn requested_event(&self) -> Event {
        let detail = json!({
            "approval": self.id,
            "id": self.id,
            "principal": self.ask.principal,
            "groups": self.ask.groups,
            "run": self.ask.run,
            "tool": self.ask.tool,
            "rules": self.ask.rules,
            "reason": self.reason_without_check(),
            "approvers": self.approvers(),
            "quorum": self.quorum(),
            "waiting_for": self.waiting_for(),
            "expires_at": rfc3339(self.expires_at),
        });
        Event::now("approval_requested", detail)
    }

    /// The reason up to where a check's own words begin, since those can quote the arguments.
    fn reason_without_check(&self) -> String {
        let checks = self.ask.rules.iter().filter(|id| id.starts_with(CHECK_PREFIX));
        for id in checks {
            if let Some((before, _)) = self.ask.reason.split_once(&format!("{id}: ")) {
                return format!("{before}{id}");
            }
        }
        self.ask.reason.clone()
    }
}

impl Decided {
    /// The ledger's record of the ruling that has just been `given`.
    pub(super) fn event(&self, given: &NewRuling) -> Event {
        let approval = &self.approval;
        let name = if given.ruling == Ruling::Rejected { "rejected" } else { "approved" };
        let detail = json!({
            "approval": approval.id,
            "id": approval.id,
            "principal": approval.ask.principal,
            "groups": approval.ask.groups,
            "tool": approval.ask.tool,
            "rules": approval.ask.rules,
            "by": given.decider.name,
            "authenticated": given.decider.principal.is_some(),
            "ruling": approval.ruling.unwrap_or(given.ruling).as_str(),
            "same_arguments": approval.ask.is_for_arguments(),
            "reason": approval.rejection_reason,
            "approvals_needed": approval.approvals_needed(),
            "approved_by": approval.approved_by(),
            "answered": self.answered_ids(),
            "taken_back_from": self.taken_back_from,
            "expires_at": rfc3339(approval.expires_at),
        });
        Event::now(name, detail)
    }

    /// The request as it is now, with what else the ruling has done.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = self.approval.to_json();
        if let Some(members) = json.as_object_mut() {
            members.insert("answered".into(), json!(self.answered_ids()));
            members.insert("taken_back_from".into(), json!(self.taken_back_from));
        }
        json
    }

    fn answered_ids(&self) -> Vec<&str> {
        self.answered.iter().map(|request| request.id.as_str()).collect()
    }
}

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
