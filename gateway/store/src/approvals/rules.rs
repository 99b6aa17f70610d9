//! Which approval answers a call, and when a request may be opened.

use std::time::Duration;

use toolgate_core::{from_micros, micros, span_micros};
use toolgate_policy::{Approver, GrantLimit, RuleTerms};
use ulid::Ulid;

use super::{Approval, ApprovalRequest, GrantScope, Ruling};
use crate::error::Result;
use crate::seal::random_bytes;

const MAX_OPEN_PER_PRINCIPAL: i64 = 200;
const MAX_OPEN_BYTES_PER_PRINCIPAL: i64 = 16 << 20;
/// How long an approval for a whole run lasts.
const RUN_GRANT: Duration = Duration::from_secs(24 * 3600);

/// The requests that one principal has open.
pub struct OpenRequests {
    pub count: i64,
    /// The size of their arguments.
    pub bytes: i64,
}

impl ApprovalRequest {
    /// The one that answers this call, among the unspent and unexpired rows for its principal and
    /// its version of the tool. A rejection goes before an approval, and that before a request.
    pub(crate) fn choose(&self, candidates: Vec<Approval>, now: i64) -> Option<Approval> {
        let rank = |approval: &Approval| match approval.ruling {
            Some(Ruling::Rejected) => 0,
            Some(Ruling::Approved(_)) => 1,
            None => 2,
        };
        let applicable = candidates.into_iter().filter(|approval| approval.applies_to(self, now));
        applicable.min_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.id.cmp(&b.id)))
    }

    /// A new request for this call. `None` if its principal has too many `open` already.
    pub(crate) fn open(
        &self,
        open: OpenRequests,
        lifetime: Duration,
        now: i64,
    ) -> Result<Option<Approval>> {
        if open.count >= MAX_OPEN_PER_PRINCIPAL || open.bytes >= MAX_OPEN_BYTES_PER_PRINCIPAL {
            return Ok(None);
        }
        Ok(Some(Approval {
            id: Ulid::generate().to_string(),
            ask: self.clone(),
            nonce: hex::encode(random_bytes::<16>()?),
            requested_at: from_micros(now),
            expires_at: from_micros(now.saturating_add(span_micros(lifetime))),
            ruling: None,
            decided_by: None,
            is_authenticated: None,
            rejection_reason: None,
            answered_by: None,
            votes: Vec::new(),
            by_user: false,
            is_spent: false,
        }))
    }
}

impl Approval {
    /// An approval answers the rules that were asking, and no rule that has begun to ask, or has
    /// been tightened, since.
    pub(super) fn applies_to(&self, request: &ApprovalRequest, now: i64) -> bool {
        let is_same_call = self.ask.exact_hash == request.exact_hash;
        // The call must not wait for the approvers of a rule that no longer asks about it.
        let is_needless = |rule: &RuleTerms| {
            rule.terms.needs_authentication() && !request.rules.contains(&rule.rule)
        };
        let is_in_scope = match self.ruling {
            // An answer for the run must go to the run that is asking.
            None => {
                is_same_call
                    && self.ask.approver == request.approver
                    && self.ask.run == request.run
                    && !self.ask.terms.iter().any(is_needless)
            }
            Some(Ruling::Rejected) => is_same_call,
            Some(Ruling::Approved(scope)) => {
                self.covers_call(scope, request)
                    && self.reaches_run(&request.run)
                    && request.terms.iter().all(|rule| self.satisfies(&rule.rule, &rule.terms))
            }
        };
        is_in_scope
            && self.names_rules_of(request)
            && self.is_permitted(request.approver, request.max_grant, now)
    }

    /// Whether approving this for `scope` would also let the call of the `other` request pass.
    pub fn would_answer(&self, scope: GrantScope, other: &Self) -> bool {
        let is_for_same_tool = self.ask.principal == other.ask.principal
            && self.ask.tool == other.ask.tool
            && self.ask.schema_hash == other.ask.schema_hash;
        let is_covered = || {
            let is_within_run = scope != GrantScope::Run || self.ask.run == other.ask.run;
            is_within_run && self.covers_call(scope, &other.ask) && self.names_rules_of(&other.ask)
        };
        scope != GrantScope::Once && self.id != other.id && is_for_same_tool && is_covered()
    }

    /// Whether a grant of this `scope` extends to the arguments of `request`.
    fn covers_call(&self, scope: GrantScope, request: &ApprovalRequest) -> bool {
        let needs_same_call =
            scope == GrantScope::Once || self.ask.is_for_arguments() || request.is_for_arguments();
        self.ask.exact_hash == request.exact_hash || !needs_same_call
    }

    fn names_rules_of(&self, request: &ApprovalRequest) -> bool {
        request.rules.iter().all(|rule| self.ask.rules.contains(rule))
    }

    pub(super) fn reaches_run(&self, run: &str) -> bool {
        self.ruling != Some(Ruling::Approved(GrantScope::Run)) || self.ask.run == run
    }

    /// A rule that has been tightened is not answered by an earlier, wider grant.
    pub(super) fn is_permitted(&self, approver: Approver, max_grant: GrantLimit, now: i64) -> bool {
        let is_within_limit = match self.ruling {
            Some(Ruling::Approved(scope)) => {
                let left = u64::try_from(micros(self.expires_at) - now).unwrap_or_default();
                scope.is_within(max_grant, Duration::from_micros(left))
            }
            None | Some(Ruling::Rejected) => true,
        };
        is_within_limit && !(self.by_user && approver == Approver::Operator)
    }

    /// Whether this row still grants what it did when a call was `judged` by it.
    pub(crate) fn upholds(&self, judged: &Self) -> bool {
        !self.is_spent
            && self.ruling == judged.ruling
            && matches!(self.ruling, Some(Ruling::Approved(_)))
    }
}

impl GrantScope {
    /// Whether `limit` allows a grant of this scope that lasts for `lifetime`.
    pub fn is_within(self, limit: GrantLimit, lifetime: Duration) -> bool {
        match (self, limit) {
            (Self::Once, _) | (_, GrantLimit::Always) | (Self::Run, GrantLimit::Run) => true,
            (Self::Run | Self::Time, GrantLimit::Time(longest)) => lifetime <= longest,
            _ => false,
        }
    }

    /// How long a grant for a run lasts under `limit`.
    pub fn lifetime_of_run(limit: GrantLimit) -> Duration {
        match limit {
            GrantLimit::Time(longest) => longest.min(RUN_GRANT),
            _ => RUN_GRANT,
        }
    }
}
