//! Who has called what. The ledger is streamed, and only counts and a few examples are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use futures_util::TryStreamExt;
use serde_json::{Map, Value};
use toolgate_catalog::{Lock, describe, facts_offline};
use toolgate_config::{Config, OnDrift, SEPARATOR};
use toolgate_core::{CallRecord, MASK};
use toolgate_policy::{Action, ClientTool, Principal, ToolFacts, ToolPolicy};
use toolgate_store::{Filter, Store};
use toolgate_wire::Method;
use toolgate_wire::stand_in::REDACTED;

use super::SuggestError;
use crate::users;

/// Callers choose the names of their clients' tools, so neither is bounded by the configuration.
const MAX_TOOLS: usize = 50_000;
const MAX_USES: usize = 500_000;
const MAX_EXAMPLE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Usage {
    /// For each caller, the number of its calls of each tool that were allowed or asked about.
    pub by_caller: BTreeMap<Caller, BTreeMap<String, usize>>,
    /// The sum of those numbers.
    pub calls: usize,
    /// The groups of every caller that the configuration, the provider or the ledger knows.
    pub memberships: BTreeSet<BTreeSet<String>>,
    /// The provider's users whose tokens have no groups claim.
    pub without_claim: BTreeSet<String>,
    /// A call of each tool with each decision.
    pub examples_by_tool: BTreeMap<(String, Action), Example>,
    /// A call that each rule decided.
    pub examples_by_rule: HashMap<String, Example>,
    uses: usize,
}

/// A principal, in the groups that it had at a call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caller {
    pub name: String,
    pub groups: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Example {
    pub caller: Caller,
    pub tool: String,
    /// Only those that a rule reads.
    pub arguments: Map<String, Value>,
}

impl Caller {
    pub fn principal(&self) -> Principal {
        let groups = self.groups.iter().cloned().collect();
        Principal { name: self.name.clone(), groups, missing_groups_claim: None }
    }
}

impl Usage {
    pub async fn read(
        config: &Config,
        lock: &Lock,
        store: &Store,
        since: Option<SystemTime>,
    ) -> Result<Self, SuggestError> {
        let mut usage = Self::default();
        // `None` for a tool that is no longer served.
        let mut tools: HashMap<String, Option<ToolPolicy>> = HashMap::new();
        let mut calls = store.reader().calls(Filter { since, ..Filter::default() }, None);
        while let Some(call) = calls.try_next().await? {
            let Some(action) = call.detail.decision else { continue };
            if call.detail.method.is_some_and(Method::is_task_method) {
                continue;
            }
            let policy = tools.entry(call.tool.clone()).or_insert_with(|| {
                let facts = facts_if_served(config, lock, &call.tool)?;
                Some(ToolPolicy::new(&config.policies.policy, facts))
            });
            if let Some(policy) = policy {
                usage.add(config, &call, action, policy);
            }
            if tools.len() > MAX_TOOLS || usage.uses > MAX_USES {
                return Err(SuggestError::TooVaried);
            }
        }
        drop(calls);
        usage.leave_out_denied(config, &tools);
        usage.add_memberships(config, store).await?;
        Ok(usage)
    }

    fn add(&mut self, config: &Config, call: &CallRecord, action: Action, policy: &ToolPolicy) {
        let mut groups = BTreeSet::from_iter(call.detail.groups.iter().cloned());
        // The work that a principal did before it was put in a group counts for that group.
        if let Some(today) = config.gateway.principals.named(&call.principal)
            && groups.iter().all(|group| today.groups.contains(group))
        {
            groups.extend(today.groups.iter().cloned());
        }
        let caller = Caller { name: call.principal.clone(), groups };
        let tool = &policy.tool.name;
        let example = || {
            let arguments = arguments_read_by_rules(call, policy)?;
            Some(Example { caller: caller.clone(), tool: tool.clone(), arguments })
        };
        if let Some(rule) = &call.detail.rule
            && !self.examples_by_rule.contains_key(rule)
        {
            self.examples_by_rule.extend(example().map(|example| (rule.clone(), example)));
        }
        if action == Action::Deny {
            return;
        }
        let kind = (tool.clone(), action);
        if !self.examples_by_tool.contains_key(&kind) {
            self.examples_by_tool.extend(example().map(|example| (kind, example)));
        }
        let count = self.by_caller.entry(caller).or_default().entry(tool.clone()).or_default();
        self.uses += usize::from(*count == 0);
        *count += 1;
    }

    /// A tool that has since been taken from a caller is no need of its group's.
    fn leave_out_denied(&mut self, config: &Config, tools: &HashMap<String, Option<ToolPolicy>>) {
        for (caller, used) in &mut self.by_caller {
            let then = caller.principal();
            let today = config.gateway.principals.named(&caller.name);
            let is_denied = |policy: &ToolPolicy| {
                let mut forms = today.map(AsRef::as_ref).into_iter().chain([&then]);
                forms.all(|principal| policy.standing_decision(principal).action == Action::Deny)
            };
            used.retain(|tool, _| !tools.get(tool).and_then(Option::as_ref).is_some_and(is_denied));
            self.calls += used.values().sum::<usize>();
        }
    }

    async fn add_memberships(
        &mut self,
        config: &Config,
        store: &Store,
    ) -> Result<(), SuggestError> {
        let principals = &config.gateway.principals;
        let groups_of = |principal: &Principal| principal.groups.iter().cloned().collect();
        self.memberships.extend(self.by_caller.keys().map(|caller| caller.groups.clone()));
        self.memberships.extend(principals.all().map(groups_of));
        for (name, user) in users::all(store).await? {
            let Some(principal) = principals.provider_user(&name, user.groups.as_deref()) else {
                continue;
            };
            self.memberships.insert(groups_of(&principal));
            if user.groups.is_none() {
                self.without_claim.insert(name);
            }
        }
        Ok(())
    }
}

/// A namespace that only warns of drift serves tools that have no pin.
fn facts_if_served(config: &Config, lock: &Lock, tool: &str) -> Option<ToolFacts> {
    facts_offline(config, lock, tool, &Value::Null).ok().or_else(|| {
        let (prefix, name) = tool.split_once(SEPARATOR)?;
        let namespace = config.namespace(prefix)?;
        (namespace.on_drift == OnDrift::Warn).then(|| describe(namespace, name, None).0)
    })
}

/// `None` if the ledger has not kept them whole, or they are too long for a case.
fn arguments_read_by_rules(call: &CallRecord, policy: &ToolPolicy) -> Option<Map<String, Value>> {
    let json = call.arguments.as_deref()?;
    if json.len() > MAX_EXAMPLE_BYTES || json.contains(REDACTED) || json.contains(MASK) {
        return None;
    }
    let mut arguments: Map<String, Value> = serde_json::from_str(json).ok()?;
    // Rules read a client's command, path or URL through `shell` and `touched`.
    let own_name = ClientTool::own_name(&call.tool);
    let is_subject =
        |key: &str| own_name.is_some_and(|own| ClientTool::COMMON.contains(&(own, key)));
    arguments.retain(|key, _| is_subject(key) || policy.names_argument(std::slice::from_ref(key)));
    Some(arguments)
}
