//! Who may rule on a request, and when it has approvals enough.
//!
//! Each approval is a vote. One vote decides a request, unless a rule has `approvers` or a
//! `quorum`. Then only the votes of authenticated people other than the caller count, each person's
//! once, and every such rule must have its own. A vote counts for each rule that admits its voter.
//! The request's grant is the narrowest that anyone voted for.
//!
//! A backend applies a ruling while it holds the row, so two that race are counted in turn.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolgate_core::{from_micros, span_micros};
use toolgate_policy::{ApprovalTerms, Principal, RuleTerms};

use super::{Approval, GrantScope, NEVER, Ruling};

/// Who rules on a request.
#[derive(Debug, Clone)]
pub struct Decider {
    pub name: String,
    /// The ruling counts as that of the caller's own user, who cannot answer for an operator.
    pub is_user: bool,
    /// Who they have proved to be, with a credential of their own.
    pub principal: Option<Principal>,
}

/// A ruling that someone wants to make.
#[derive(Debug, Clone)]
pub struct NewRuling {
    /// The id of the request.
    pub id: String,
    pub ruling: Ruling,
    /// Counted from when the request is decided.
    pub lifetime: Duration,
    pub decider: Decider,
    /// Why it is rejected.
    pub reason: Option<String>,
    /// The terms that are in force, if they may have changed since the request was opened.
    pub terms: Option<Vec<RuleTerms>>,
    /// The principals whose earlier votes on an open request no longer count.
    pub lapsed: Vec<String>,
    pub target: RulingTarget,
    /// The ids of the other requests that the decider knows it to answer. `None` allows any.
    pub may_answer: Option<Vec<String>>,
}

/// What the decider takes the row to be. A ruling on anything else is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RulingTarget {
    Request,
    /// An approval that is in force.
    Grant,
    Either,
}

/// A ruling that has been stored.
#[derive(Debug, Clone)]
pub struct Decided {
    pub approval: Approval,
    /// The other requests that it covers, and so has closed.
    pub answered: Vec<Approval>,
    /// Who had given the approval that it takes back.
    pub taken_back_from: Option<String>,
}

impl Decided {
    /// The rows to store.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Approval> {
        std::iter::once(&self.approval).chain(&self.answered)
    }
}

/// Why a ruling was not stored.
#[derive(Debug, PartialEq, Eq)]
pub enum RulingRefusal {
    /// There is none with this id, or it has expired.
    NoRequest,
    AlreadyDecided {
        by: String,
    },
    /// There is no approval to take back, as the request is open.
    StillOpen,
    /// It would answer this many requests that are not in [`NewRuling::may_answer`].
    AnswersMore(usize),
    /// A user cannot answer this request.
    NeedsOperator,
    /// Each of these three has the words of [`Approval::waiting_for`].
    NeedsAuthentication(String),
    NotAnApprover(String),
    AlreadyVoted(String),
}

/// One person's approval.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub name: String,
    /// `None` unless the voter was authenticated.
    pub principal: Option<String>,
    /// Those of the voter's groups that the request's rules name.
    groups: Vec<String>,
    scope: GrantScope,
    lifetime: Duration,
}

impl Vote {
    /// Some providers spell one person's address in more than one letter case.
    fn is_by(&self, principal: &str) -> bool {
        self.principal.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(principal))
    }

    fn counts_for(&self, terms: &ApprovalTerms) -> bool {
        self.principal.is_some() && terms.admits(&self.groups)
    }
}

impl NewRuling {
    pub fn new(id: &str, ruling: Ruling, lifetime: Duration, decider: Decider) -> Self {
        Self {
            id: id.to_owned(),
            ruling,
            lifetime,
            decider,
            reason: None,
            terms: None,
            lapsed: Vec::new(),
            target: RulingTarget::Request,
            may_answer: None,
        }
    }

    /// What is to be stored, given the `stored` row, which is `None` if it has expired, and the
    /// other `rows` in force for its principal and its version of the tool.
    pub(crate) fn apply(
        mut self,
        stored: Option<Approval>,
        rows: Vec<Approval>,
        now: i64,
    ) -> Result<Decided, RulingRefusal> {
        let stored = stored.ok_or(RulingRefusal::NoRequest)?;
        let is_taken_back = self.ruling == Ruling::Rejected && stored.ruling.is_some();
        let taken_back_from = stored.decided_by.clone().filter(|_| is_taken_back);
        let may_answer = self.may_answer.take();
        let approval = self.rule_on(stored, now)?;
        let answered = approval.close_covered(rows, now);
        if let Some(known) = may_answer {
            let unknown = answered.iter().filter(|request| !known.contains(&request.id)).count();
            if unknown > 0 {
                return Err(RulingRefusal::AnswersMore(unknown));
            }
        }
        Ok(Decided { approval, answered, taken_back_from })
    }

    /// Whether it could answer other requests than its own.
    pub(crate) fn is_wide(&self) -> bool {
        matches!(self.ruling, Ruling::Approved(scope) if scope != GrantScope::Once)
    }

    fn rule_on(mut self, mut approval: Approval, now: i64) -> Result<Approval, RulingRefusal> {
        if self.target == RulingTarget::Grant && approval.is_open() {
            return Err(RulingRefusal::StillOpen);
        }
        if let Some(terms) = self.terms.take() {
            approval.update_terms(terms);
        }
        if !self.is_allowed_on(&approval) {
            return Err(match approval.decided_by {
                Some(by) => RulingRefusal::AlreadyDecided { by },
                None if self.decider.is_user && approval.is_open() => RulingRefusal::NeedsOperator,
                None => RulingRefusal::NoRequest,
            });
        }
        let (ruling, lifetime) = match self.ruling {
            Ruling::Rejected => (Ruling::Rejected, self.lifetime),
            Ruling::Approved(scope) => {
                self.add_vote(&mut approval, scope)?;
                if approval.unmet().next().is_some() {
                    return Ok(approval);
                }
                let votes = approval.votes.iter();
                let narrowest = votes.clone().map(|vote| vote.scope).fold(scope, Ord::min);
                let shortest = votes.map(|vote| vote.lifetime).fold(self.lifetime, Ord::min);
                (Ruling::Approved(narrowest), shortest)
            }
        };
        let expires_at = match ruling {
            Ruling::Approved(GrantScope::Always) => NEVER,
            _ => now.saturating_add(span_micros(lifetime)),
        };
        Ok(Approval {
            ruling: Some(ruling),
            decided_by: Some(self.decider.name),
            is_authenticated: Some(self.decider.principal.is_some()),
            rejection_reason: self.reason,
            by_user: self.decider.is_user,
            expires_at: from_micros(expires_at),
            is_spent: false,
            ..approval
        })
    }

    fn is_allowed_on(&self, stored: &Approval) -> bool {
        if stored.is_spent {
            // A client's own dialog takes only yes or no, so a user's yes can be widened later.
            return self.is_wide()
                && stored.by_user
                && stored.ruling == Some(Ruling::Approved(GrantScope::Once));
        }
        match stored.ruling {
            None => {
                let needs_operator =
                    stored.ask.needs_operator() || stored.demands().next().is_some();
                !(self.decider.is_user && needs_operator)
            }
            // An operator may take back an approval that is still in force.
            Some(Ruling::Approved(_)) => {
                self.ruling == Ruling::Rejected
                    && self.target != RulingTarget::Request
                    && !self.decider.is_user
            }
            Some(Ruling::Rejected) => false,
        }
    }

    fn add_vote(&self, approval: &mut Approval, scope: GrantScope) -> Result<(), RulingRefusal> {
        let principal = self.decider.principal.as_ref();
        let groups = principal.into_iter().flat_map(|principal| &principal.groups);
        let approvers = approval.approvers();
        let vote = Vote {
            name: self.decider.name.clone(),
            principal: principal.map(|principal| principal.name.clone()),
            groups: groups.filter(|group| approvers.contains(group)).cloned().collect(),
            scope,
            lifetime: self.lifetime,
        };
        if approval.demands().next().is_none() {
            approval.votes = vec![vote];
            return Ok(());
        }
        approval.votes.retain(|earlier| !self.lapsed.iter().any(|name| earlier.is_by(name)));
        let waiting_for = approval.waiting_for().unwrap_or_default();
        let Some(principal) = principal else {
            return Err(RulingRefusal::NeedsAuthentication(waiting_for));
        };
        if vote.is_by(&approval.ask.principal) {
            return Err(RulingRefusal::NeedsOperator);
        }
        let has_voted = approval.votes.iter().any(|earlier| earlier.is_by(&principal.name));
        // A rule that has been loosened may have votes enough. Any of its approvers then decides.
        let is_met = approval.unmet().next().is_none();
        if has_voted && !is_met {
            return Err(RulingRefusal::AlreadyVoted(waiting_for));
        }
        let is_wanted = |terms: &ApprovalTerms| is_met || approval.missing_votes(terms) > 0;
        if !approval.demands().any(|terms| is_wanted(terms) && vote.counts_for(terms)) {
            return Err(RulingRefusal::NotAnApprover(waiting_for));
        }
        if !has_voted {
            approval.votes.push(vote);
        } else if let Some(own) = approval.votes.iter_mut().find(|own| own.is_by(&principal.name)) {
            own.scope = own.scope.min(scope);
        }
        Ok(())
    }
}

impl Approval {
    /// The open requests among `rows` whose calls this lets pass, each as it is to be stored.
    fn close_covered(&self, mut rows: Vec<Self>, now: i64) -> Vec<Self> {
        let Some(Ruling::Approved(scope)) = self.ruling else { return Vec::new() };
        rows.retain(|row| {
            row.is_open() && self.would_answer(scope, row) && self.applies_to(&row.ask, now)
        });
        for request in &mut rows {
            request.is_spent = true;
            request.answered_by = Some(self.id.clone());
            request.decided_by.clone_from(&self.decided_by);
            request.is_authenticated = self.is_authenticated;
        }
        rows
    }

    /// Puts the request under the `terms` that are now in force. Votes that were given on laxer
    /// terms lapse, and none comes to cover more arguments than its voter was told. A ruling keeps
    /// the approvers and the quorum that it was made under.
    pub fn update_terms(&mut self, mut terms: Vec<RuleTerms>) {
        if self.ruling.is_some() {
            let is_for_arguments = terms.iter().any(|rule| rule.is_for_arguments);
            if self.ask.terms.is_empty() {
                let unnamed = |rule| RuleTerms { terms: ApprovalTerms::default(), ..rule };
                self.ask.terms = terms.into_iter().map(unnamed).collect();
            }
            self.ask.terms.iter_mut().for_each(|rule| rule.is_for_arguments |= is_for_arguments);
            return;
        }
        if !terms.iter().all(|rule| self.was_asked_on(&rule.rule, &rule.terms)) {
            self.votes.clear();
        }
        if !self.votes.is_empty() && self.ask.is_for_arguments() {
            terms.iter_mut().for_each(|rule| rule.is_for_arguments = true);
        }
        self.ask.terms = terms;
    }

    /// Whether the people who have approved it satisfy `rule`, which now has these `terms`.
    pub fn satisfies(&self, rule: &str, terms: &ApprovalTerms) -> bool {
        // A replica of the release before rules without counting votes, so they are counted here.
        self.was_asked_on(rule, terms) && self.unmet().next().is_none()
    }

    /// Whether the request has demanded as much for `rule` as `terms` do.
    fn was_asked_on(&self, rule: &str, terms: &ApprovalTerms) -> bool {
        let is_as_strict = |own: &RuleTerms| own.rule == rule && own.terms.is_as_strict_as(terms);
        !terms.needs_authentication() || self.ask.terms.iter().any(is_as_strict)
    }

    /// Each authenticated voter's name, with the groups that their vote counts for.
    pub fn voters(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.votes.iter().filter_map(|vote| Some((vote.principal.as_deref()?, &*vote.groups)))
    }

    /// The fewest further people who must approve.
    pub fn approvals_needed(&self) -> usize {
        match self.ruling {
            Some(_) => 0,
            None => self.unmet().map(|terms| self.missing_votes(terms)).max().unwrap_or(1),
        }
    }

    /// Whose approval an open request lacks, as in "2 people in finance or legal". `None` if any
    /// operator's will do.
    pub fn waiting_for(&self) -> Option<String> {
        if self.ruling.is_some() {
            return None;
        }
        let is_met = self.unmet().next().is_none();
        let mut parts = Vec::new();
        for terms in self.demands().filter(|terms| is_met || self.missing_votes(terms) > 0) {
            let missing = self.missing_votes(terms).max(1);
            let more = if missing < terms.quorum { " more" } else { "" };
            let people = if missing == 1 { "person" } else { "people" };
            let mut part = format!("{missing}{more} {people}");
            if !terms.approvers.is_empty() {
                let groups = Vec::from_iter(terms.approvers.iter().map(String::as_str));
                part += &format!(" in {}", groups.join(" or "));
            }
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        (!parts.is_empty()).then(|| parts.join(", and "))
    }

    /// The terms of its rules that have `approvers` or a `quorum`.
    fn demands(&self) -> impl Iterator<Item = &ApprovalTerms> {
        self.ask.terms.iter().map(|rule| &rule.terms).filter(|terms| terms.needs_authentication())
    }

    fn unmet(&self) -> impl Iterator<Item = &ApprovalTerms> {
        self.demands().filter(|terms| self.missing_votes(terms) > 0)
    }

    fn missing_votes(&self, terms: &ApprovalTerms) -> usize {
        let given = self.votes.iter().filter(|vote| vote.counts_for(terms)).count();
        terms.quorum.saturating_sub(given)
    }
}
