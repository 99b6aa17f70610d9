//! A whole configuration, and the result of loading one.

use std::sync::Arc;

use toolgate_core::Secrets;
use toolgate_policy::{GrantLimit, RuleTerms};

use crate::{
    Agent, Capture, Diagnostic, Gateway, Inventory, Namespace, Policies, SEPARATOR, Severity,
};

#[derive(Debug)]
pub struct Config {
    pub gateway: Gateway,
    /// In order of name.
    pub namespaces: Vec<Arc<Namespace>>,
    pub policies: Policies,
    /// In order of name.
    pub agents: Vec<Arc<Agent>>,
    /// The credentials of all the documents.
    pub secrets: Secrets,
    /// The files that the configuration was read from. Empty if it came from memory.
    pub inventory: Inventory,
}

impl Config {
    pub fn agent(&self, name: &str) -> Option<&Arc<Agent>> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    /// Whether anything reads what the guard finds. If nothing does, runs remember nothing for it.
    pub fn needs_guard(&self) -> bool {
        self.namespaces.iter().any(|namespace| namespace.trust.is_guarded())
            || self.policies.policy.rules().iter().any(|rule| rule.reads_guard())
            || self.policies.policy.limits().iter().any(|limit| limit.reads_guard())
    }

    /// Today's terms of the rules and checks among `ids`. Those that a request has `stored` stand
    /// in for a rule that is gone, or whose file is broken.
    pub fn terms_in_force(&self, ids: &[String], stored: &[RuleTerms]) -> Vec<RuleTerms> {
        let terms_of = |id: &String| {
            let rules = self.policies.policy.rules().iter().map(Arc::as_ref);
            let checks = self.gateway.checks.iter().map(|check| &check.rule);
            match rules.chain(checks).find(|rule| rule.id == *id) {
                Some(rule) => Some(rule.terms_among(ids)),
                None => stored.iter().find(|terms| terms.rule == *id).cloned(),
            }
        };
        ids.iter().filter_map(terms_of).collect()
    }

    /// The widest approval of a request that names `ids`. An id without `terms` is the trust
    /// table's or the guard's.
    pub fn max_grant(&self, ids: &[String], terms: &[RuleTerms]) -> GrantLimit {
        let limit_of = |id: &String| match terms.iter().find(|terms| terms.rule == *id) {
            Some(own) => own.terms.max_grant.unwrap_or_default(),
            None => self.gateway.approvals.max_grant,
        };
        ids.iter().map(limit_of).min().unwrap_or_default()
    }

    /// What the ledger keeps of calls of the tool with this canonical name.
    pub fn capture_for(&self, tool: &str) -> Capture {
        let own = tool
            .split_once(SEPARATOR)
            .and_then(|(namespace, tool)| self.namespace(namespace)?.settings_for(tool).capture);
        own.unwrap_or(self.gateway.capture)
    }

    /// The position of a namespace in `namespaces`.
    pub fn index_of(&self, namespace: &str) -> Option<usize> {
        self.namespaces.binary_search_by(|known| known.name.as_str().cmp(namespace)).ok()
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<Namespace>> {
        self.namespaces.get(self.index_of(name)?)
    }
}

/// What the configuration is read for, which decides how grave some problems are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To check it. Unset variables are only warnings, so that CI needs no secrets.
    Check,
    /// To start a gateway.
    Run,
    /// To replace that of a running gateway. Removing the last key must take effect whatever the
    /// gateway listens on, so being left without authentication is only a warning.
    Reload,
    /// To find the state. Only the gateway's document is read, so that a broken namespace does not
    /// hide the ledger.
    ReadState,
}

#[derive(Debug)]
pub struct Loaded {
    /// Where `diagnostics` holds an error, defaults stand in for what was wrong: such a
    /// configuration is good for finding more problems, and for nothing else.
    pub config: Config,
    pub diagnostics: Vec<Diagnostic>,
    /// A line for each of `diagnostics` that is about a lost file or folder. An operator can accept
    /// those.
    pub losses: Vec<String>,
}

impl Loaded {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}
