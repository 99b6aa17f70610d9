//! Writes a draft's `[[test]]` cases.
//!
//! What a call gets also depends on the operator's own rules, which may read its arguments. So each
//! thing to be shown has several candidates, all are run, and the first that passes is kept. Those
//! without arguments come first, which keeps users' data out of the file where that is possible.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use toolgate_catalog::{Lock, canonical_name, facts_offline, pinned_tools};
use toolgate_config::Config;
use toolgate_policy::{Action, ClientTool, Rule};

use super::allowlist::{Allowlist, Grantee};
use super::rules::{DraftRule, toml_list, toml_string};
use super::usage::{Caller, Usage};
use super::{SuggestError, load};
use crate::policy::run_cases;

/// No real principal is taken to have these names.
const MEMBER: &str = "(a member)";
const STRANGER: &str = "(anyone else)";
const LATER_TOOL: &str = "any__added_later";
/// The cases must fit in a policy file, so a large draft has them for only so many grantees, and
/// only so many that show a tool to be kept.
const MAX_GRANTEES: usize = 300;
const MAX_KEPT_CASES: usize = 1500;
const MAX_CANDIDATES_PER_RULE: usize = 10;
/// Begins the name under which a candidate is tried.
const CANDIDATE: &str = "(candidate) ";

pub struct Inputs<'a> {
    pub config: &'a Config,
    pub lock: &'a Lock,
    pub usage: &'a Usage,
    pub allowlist: &'a Allowlist,
    pub rules: &'a [DraftRule],
}

/// One thing to be shown, and the cases that might show it.
struct Claim {
    name: String,
    candidates: Vec<Case>,
}

#[derive(Clone)]
struct Case {
    caller: Caller,
    tool: String,
    arguments: Map<String, Value>,
    expect: Action,
    rule: Option<String>,
}

impl Case {
    fn new(caller: &Caller, tool: &str, expect: Action) -> Self {
        let tool = tool.to_owned();
        Self { caller: caller.clone(), tool, arguments: Map::new(), expect, rule: None }
    }

    fn decided_by(self, rule: &str) -> Self {
        Self { rule: Some(rule.to_owned()), ..self }
    }
}

impl Inputs<'_> {
    /// The cases, as the TOML that follows `rules`. `uncovered` are the operator's rules that
    /// decide no case yet. Blocks.
    pub fn passing_cases(
        &self,
        rules: &str,
        idle_groups: &BTreeSet<String>,
        uncovered: &BTreeSet<String>,
    ) -> Result<String, SuggestError> {
        let mut claims = self.about_grantees(idle_groups);
        claims.extend(self.rules.iter().map(about_draft_rule));
        let own_rules = self.config.policies.policy.rules().iter();
        let own_rules = own_rules.filter(|rule| uncovered.contains(&rule.id));
        claims.extend(own_rules.map(|rule| self.about_own_rule(rule)));

        let label = |claim: usize, candidate: usize| format!("{CANDIDATE}{claim}.{candidate}");
        let mut trial = rules.to_owned();
        for (index, claim) in claims.iter().enumerate() {
            for (number, case) in claim.candidates.iter().enumerate() {
                trial += &self.to_toml(&label(index, number), case);
            }
        }
        let failures = run_cases(&load(self.config, &trial)?, self.lock).failures;
        let failed = failures.iter().filter_map(|failure| failure.message.split_once(':'));
        let failed = BTreeSet::from_iter(failed.map(|(name, _)| name));

        let mut text = String::new();
        for (index, claim) in claims.iter().enumerate() {
            let mut candidates = claim.candidates.iter().enumerate();
            let passing = candidates.find(|(number, _)| !failed.contains(&*label(index, *number)));
            text.extend(passing.map(|(_, case)| self.to_toml(&claim.name, case)));
        }
        Ok(text)
    }

    /// That each grantee keeps its tools, and has neither another tool nor a later one.
    fn about_grantees(&self, idle_groups: &BTreeSet<String>) -> Vec<Claim> {
        let mut kept: BTreeMap<Grantee, Vec<String>> = BTreeMap::new();
        for need in self.allowlist.needs().into_iter().filter(|need| need.calls > 0) {
            kept.entry(need.grantee).or_default().push(need.tool);
        }
        kept.extend(
            idle_groups.iter().map(|idle| (Grantee::Groups([idle.clone()].into()), vec![])),
        );
        let quota = MAX_KEPT_CASES / kept.len().clamp(1, MAX_GRANTEES);
        let known_tools = self.known_tools();
        let mut claims = Vec::new();
        for (grantee, tools) in kept.iter().take(MAX_GRANTEES) {
            let caller = self.stand_in_for(grantee);
            for tool in tools.iter().take(quota) {
                let name = format!("{grantee} keeps {tool}");
                claims.push(Claim { name, candidates: self.showing_kept(&caller, tool) });
            }
            let unused = known_tools.iter().find(|tool| !self.allowlist.allows(&caller, tool));
            for tool in unused.map(String::as_str).into_iter().chain([LATER_TOOL]) {
                let candidates = vec![Case::new(&caller, tool, Action::Deny)];
                claims.push(Claim { name: format!("{grantee} has not used {tool}"), candidates });
            }
        }
        claims
    }

    fn stand_in_for(&self, grantee: &Grantee) -> Caller {
        match grantee {
            Grantee::Groups(groups) => Caller { name: MEMBER.into(), groups: groups.clone() },
            Grantee::Principal(name) => {
                let configured = self.config.gateway.principals.named(name);
                let groups = configured.into_iter().flat_map(|own| own.groups.iter().cloned());
                Caller { name: name.clone(), groups: groups.collect() }
            }
        }
    }

    fn showing_kept(&self, caller: &Caller, tool: &str) -> Vec<Case> {
        let mut candidates = Vec::new();
        for action in [Action::Allow, Action::Ask] {
            let bare = Case::new(caller, tool, action);
            candidates.push(bare.clone());
            if let Some(example) = self.usage.examples_by_tool.get(&(tool.to_owned(), action))
                && !example.arguments.is_empty()
            {
                candidates.push(Case { arguments: example.arguments.clone(), ..bare });
            }
        }
        candidates
    }

    /// A call that the rule has decided shows more of it than one without arguments, for which a
    /// condition may match only because it cannot be evaluated.
    fn about_own_rule(&self, rule: &Rule) -> Claim {
        let mut candidates = Vec::new();
        if let Some(example) = self.usage.examples_by_rule.get(&rule.id) {
            let bare = Case::new(&example.caller, &example.tool, rule.action);
            candidates.push(Case { arguments: example.arguments.clone(), ..bare });
        }
        let configured = self.config.gateway.principals.all();
        let configured =
            configured.map(|own| self.stand_in_for(&Grantee::Principal(own.name.clone())));
        let mut callers = Vec::from_iter(configured.chain(self.usage.by_caller.keys().cloned()));
        callers.retain(|caller| rule.scope.caller_mismatch(&caller.principal()).is_none());
        for tool in self.known_tools() {
            let facts = facts_offline(self.config, self.lock, &tool, &Value::Null);
            if !facts.is_ok_and(|facts| rule.tool_mismatch(&facts).is_none()) {
                continue;
            }
            let can_decide = |caller: &&Caller| {
                rule.action == Action::Deny || self.allowlist.allows(caller, &tool)
            };
            let caller = callers.iter().find(can_decide);
            candidates.extend(caller.map(|caller| Case::new(caller, &tool, rule.action)));
            if candidates.len() >= MAX_CANDIDATES_PER_RULE {
                break;
            }
        }
        let candidates = candidates.into_iter().map(|case| case.decided_by(&rule.id)).collect();
        Claim { name: format!("{} still decides", rule.id), candidates }
    }

    /// The pinned tools, and those that every client has.
    fn known_tools(&self) -> Vec<String> {
        let mut tools = Vec::new();
        for namespace in &self.config.namespaces {
            let pinned =
                self.lock.namespaces.get(&namespace.name).into_iter().flat_map(pinned_tools);
            tools.extend(pinned.map(|(name, _)| canonical_name(&namespace.name, name)));
        }
        tools
            .extend(ClientTool::COMMON.map(|(name, _)| ClientTool::facts(name, &Value::Null).name));
        tools
    }

    fn to_toml(&self, name: &str, Case { caller, tool, arguments, expect, rule }: &Case) -> String {
        let mut keys = vec![("name", toml_string(name)), ("tool", toml_string(tool))];
        if facts_offline(self.config, self.lock, tool, &Value::Null).is_err() {
            keys.push(("effect", toml_string("read")));
        }
        keys.push(("principal", toml_string(&caller.name)));
        keys.push(("groups", toml_list(&caller.groups)));
        if !arguments.is_empty() {
            keys.push(("args", toml_table(arguments).to_string()));
        }
        keys.push(("expect", toml_string(expect.as_str())));
        keys.extend(rule.as_deref().map(|rule| ("rule", toml_string(rule))));
        let lines = keys.iter().map(|(key, value)| format!("{key:9} = {value}\n"));
        format!("\n[[test]]\n{}", String::from_iter(lines))
    }
}

fn about_draft_rule(rule: &DraftRule) -> Claim {
    let stranger = Caller { name: STRANGER.into(), groups: BTreeSet::new() };
    let tool = rule.example.as_deref().unwrap_or(LATER_TOOL);
    let case = Case::new(&stranger, tool, Action::Deny).decided_by(&rule.id);
    Claim { name: format!("nobody else has {tool}"), candidates: vec![case] }
}

/// Leaves out what TOML cannot hold, such as `null`. A case that needed it then fails its trial.
fn toml_table(members: &Map<String, Value>) -> toml_edit::InlineTable {
    members.iter().filter_map(|(key, value)| Some((key.as_str(), toml_value(value)?))).collect()
}

fn toml_value(json: &Value) -> Option<toml_edit::Value> {
    Some(match json {
        Value::Null => return None,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64()?.into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().filter_map(toml_value).collect(),
        Value::Object(members) => toml_table(members).into(),
    })
}
