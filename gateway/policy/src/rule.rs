//! Rules, and the policy that they form together with limits.

use std::sync::Arc;

use serde::Serialize;
use toolgate_wire::digest::sha256;

use crate::index::Index;
use crate::{
    Action, ApprovalTerms, Condition, HistoryPattern, Limit, OutputRule, Patterns, Redaction,
    RuleScope, RuleTerms, Shaping, ToolFacts, is_target_grant,
};

/// A check stands among the ids of rules as this and its name.
pub const CHECK_PREFIX: &str = "check:";

#[derive(Debug, Clone, Serialize)]
pub struct Rule {
    pub id: String,
    pub scope: RuleScope,
    /// If set, the rule applies only to reads of resources with these URIs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uris: Option<Patterns>,
    pub when: Option<Condition>,
    pub action: Action,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub terms: ApprovalTerms,
    /// In audit mode, a match is recorded and not enforced.
    pub is_audit: bool,
}

impl Rule {
    /// The configuration key that keeps the rule from applying to `tool`, if any does.
    pub fn tool_mismatch(&self, tool: &ToolFacts) -> Option<&'static str> {
        self.scope
            .tool_mismatch(tool)
            .or((self.uris.is_some() && !tool.reads_resources()).then_some("uris"))
    }

    pub fn reads_guard(&self) -> bool {
        self.when.as_ref().is_some_and(Condition::reads_guard)
    }

    /// Its terms in a request for approval that names `ids`.
    ///
    /// A rule that asks about a shell's hazards alone need not keep an approval to one command.
    /// The request then names the command's targets, and an approval covers no others.
    pub fn terms_among(&self, ids: &[String]) -> RuleTerms {
        let names_targets = ids.iter().any(|id| is_target_grant(id));
        let reads_arguments = |when: &Condition| {
            when.reads_call_details() || (when.reads_hazards() && !names_targets)
        };
        let asks_about_arguments = self.uris.is_some()
            || self.id.starts_with(CHECK_PREFIX)
            || self.when.as_ref().is_some_and(reads_arguments);
        RuleTerms {
            rule: self.id.clone(),
            terms: self.terms.clone(),
            is_for_arguments: asks_about_arguments && self.terms.max_grant.is_none(),
        }
    }

    /// Whether it depends on nothing but the tool and the principal.
    pub fn is_standing(&self) -> bool {
        self.uris.is_none() && self.when.as_ref().is_none_or(Condition::is_standing)
    }
}

#[derive(Debug)]
pub struct Policy {
    rules: Vec<Arc<Rule>>,
    limits: Vec<Arc<Limit>>,
    pub(crate) rule_index: Index<Rule>,
    pub(crate) limit_index: Index<Limit>,
    history_patterns: Vec<HistoryPattern>,
    pub(crate) outputs: Vec<Arc<OutputRule>>,
    pub(crate) redactions: Vec<Arc<Redaction>>,
    hash: String,
}

impl Policy {
    /// Sorting by id is what makes the order of files and rules irrelevant, down to which of two
    /// equal rules is named.
    pub fn new(mut rules: Vec<Rule>, mut limits: Vec<Limit>) -> Self {
        rules.sort_by(|a, b| a.id.cmp(&b.id));
        limits.sort_by(|a, b| a.id.cmp(&b.id));
        let hash = sha256(&serde_json::to_vec(&(&rules, &limits)).unwrap_or_default());
        let rules = Vec::from_iter(rules.into_iter().map(Arc::new));
        let limits = Vec::from_iter(limits.into_iter().map(Arc::new));
        let of_rules = rules.iter().filter_map(|rule| rule.when.as_ref());
        let conditions = of_rules.chain(limits.iter().flat_map(|limit| limit.expressions()));
        Self {
            history_patterns: conditions.flat_map(Condition::history_patterns).cloned().collect(),
            rule_index: Index::new(&rules),
            limit_index: Index::new(&limits),
            rules,
            limits,
            outputs: Vec::new(),
            redactions: Vec::new(),
            hash,
        }
    }

    /// Adds the rules on a call's data, which also go into the hash.
    pub fn with_output(self, mut outputs: Vec<OutputRule>, mut redactions: Vec<Redaction>) -> Self {
        outputs.sort_by(|a, b| a.id.cmp(&b.id));
        redactions.sort_by(|a, b| a.id.cmp(&b.id));
        let hash =
            sha256(&serde_json::to_vec(&(&self.hash, &outputs, &redactions)).unwrap_or_default());
        Self {
            outputs: outputs.into_iter().map(Arc::new).collect(),
            redactions: redactions.into_iter().map(Arc::new).collect(),
            hash,
            ..self
        }
    }

    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    /// The shaping for a call to an unknown tool. It could have been meant for any tool, so every
    /// redaction of arguments applies.
    pub fn shaping_without_tool(&self) -> Shaping {
        Shaping {
            arguments: self.redactions.iter().filter(|rule| rule.in_arguments).cloned().collect(),
            ..Shaping::default()
        }
    }

    /// The shaping with every redaction, for a file's text that any tool might have brought.
    pub fn strictest_shaping(&self) -> Shaping {
        Shaping { results: self.redactions.clone(), ..Shaping::default() }
    }

    /// The globs that any rule or limit gives to `succeeded`.
    pub fn history_patterns(&self) -> impl Iterator<Item = &HistoryPattern> {
        self.history_patterns.iter()
    }

    pub fn limits(&self) -> &[Arc<Limit>] {
        &self.limits
    }

    /// A hash of the parsed policy, which comments and layout do not change.
    pub fn hash(&self) -> &str {
        &self.hash
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new())
    }
}
