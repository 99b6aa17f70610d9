//! Whom each use of a tool counts for.
//!
//! The ledger does not say in which of its groups a caller was acting. To credit them all would
//! give every member of `staff` what one administrator did. So a use counts for those who are in
//! all of the caller's groups, and for a caller without groups by its name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use toolgate_catalog::{Lock, facts_offline};
use toolgate_config::{Config, PolicyTest};
use toolgate_policy::{Action, Principal};

use super::usage::{Caller, Usage};

/// Combinations of groups are written in a condition, which holds 4,096 bytes.
const MAX_COMBINATION_BYTES: usize = 3000;
/// What a condition takes for a group beside its name.
const BYTES_PER_GROUP: usize = 36;

/// Those who keep a tool.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grantee {
    /// Whoever is in all of these groups.
    Groups(BTreeSet<String>),
    Principal(String),
}

/// A tool that a grantee keeps, and why.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Need {
    #[serde(flatten)]
    pub grantee: Grantee,
    pub tool: String,
    pub calls: usize,
    /// The name of a `[[test]]` that expects the tool to be open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
}

/// For each tool, who keeps it.
pub struct Allowlist(pub BTreeMap<String, Grantees>);

type Grantees = BTreeMap<Grantee, Evidence>;

#[derive(Default)]
pub struct Evidence {
    /// The number of calls, by principal.
    calls: BTreeMap<String, usize>,
    case: Option<String>,
}

impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Groups(groups) => {
                let noun = if groups.len() == 1 { "group" } else { "those in all of" };
                write!(f, "{noun} {}", Vec::from_iter(groups.iter().cloned()).join(", "))
            }
            Self::Principal(name) => write!(f, "principal {name}"),
        }
    }
}

impl Grantee {
    pub fn includes(&self, caller: &Caller) -> bool {
        match self {
            Self::Groups(groups) => groups.is_subset(&caller.groups),
            Self::Principal(name) => *name == caller.name,
        }
    }

    /// Whether it is everyone that `other` is, and more.
    fn is_wider_than(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Groups(own), Self::Groups(others))
            if own.len() < others.len() && own.is_subset(others))
    }
}

impl Evidence {
    fn count(&mut self, principal: &str, calls: usize) {
        *self.calls.entry(principal.to_owned()).or_default() += calls;
    }
}

impl Allowlist {
    /// `config` must lack any earlier draft, whose cases are no evidence.
    pub fn of(config: &Config, lock: &Lock, usage: &Usage) -> Self {
        let members = members_by_group(usage);
        let mut allowlist = Self(BTreeMap::new());
        for (caller, tools) in &usage.by_caller {
            for grantee in grantees_for(config, usage, &members, caller) {
                for (tool, calls) in tools {
                    let grantees = allowlist.0.entry(tool.clone()).or_default();
                    grantees.entry(grantee.clone()).or_default().count(&caller.name, *calls);
                }
            }
        }
        for grantees in allowlist.0.values_mut() {
            merge_into_wider(grantees);
            name_callers_if_too_long(grantees);
        }
        for case in config.policies.cases.iter().filter(|case| case.expect != Action::Deny) {
            allowlist.keep_passing(config, lock, case);
        }
        allowlist
    }

    pub fn allows(&self, caller: &Caller, tool: &str) -> bool {
        self.0.get(tool).is_some_and(|all| all.keys().any(|grantee| grantee.includes(caller)))
    }

    /// In the order of their grantees.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        for (tool, grantees) in &self.0 {
            needs.extend(grantees.iter().map(|(grantee, evidence)| Need {
                grantee: grantee.clone(),
                tool: tool.clone(),
                calls: evidence.calls.values().sum(),
                case: evidence.case.clone(),
            }));
        }
        needs.sort();
        needs
    }

    /// The known groups that no tool is kept for.
    pub fn idle_groups(&self, usage: &Usage) -> BTreeSet<String> {
        let mut idle = BTreeSet::from_iter(usage.memberships.iter().flatten().cloned());
        for grantee in self.0.values().flat_map(Grantees::keys) {
            if let Grantee::Groups(groups) = grantee {
                idle.retain(|group| !groups.contains(group));
            }
        }
        idle
    }

    /// A case of the operator's says what a caller is meant to be able to do.
    fn keep_passing(&mut self, config: &Config, lock: &Lock, case: &PolicyTest) {
        let tool = match facts_offline(config, lock, &case.tool, &case.arguments) {
            _ if case.imagined.is_some() => case.tool.clone(),
            Ok(facts) => facts.name,
            Err(_) => return,
        };
        let Principal { name, groups, .. } = case.caller(&config.gateway.principals);
        let caller = Caller { name, groups: groups.into_iter().collect() };
        if self.allows(&caller, &tool) {
            return;
        }
        let grantee = if case.groups.is_some() && !caller.groups.is_empty() {
            Grantee::Groups(caller.groups)
        } else {
            Grantee::Principal(caller.name)
        };
        self.0.entry(tool).or_default().entry(grantee).or_default().case = Some(case.name.clone());
    }
}

/// For each group, the positions among the known memberships of those that have it.
type Members<'a> = BTreeMap<&'a str, BTreeSet<usize>>;

fn members_by_group(usage: &Usage) -> Members<'_> {
    let mut members = Members::new();
    for (index, groups) in usage.memberships.iter().enumerate() {
        for group in groups {
            members.entry(group).or_default().insert(index);
        }
    }
    members
}

fn grantees_for(
    config: &Config,
    usage: &Usage,
    members: &Members<'_>,
    caller: &Caller,
) -> Vec<Grantee> {
    let by_name = Grantee::Principal(caller.name.clone());
    if caller.groups.is_empty() || usage.without_claim.contains(&caller.name) {
        return vec![by_name];
    }
    let groups = without_enclosing_groups(&caller.groups, members);
    // Unless the provider names its groups, a principal is replayed in those that it has today.
    let principals = &config.gateway.principals;
    let is_providers = principals.provider_user(&caller.name, None).is_some();
    let today = if is_providers { None } else { principals.named(&caller.name) };
    let has_left = today.is_some_and(|own| groups.iter().any(|group| !own.groups.contains(group)));
    let mut grantees = vec![Grantee::Groups(groups)];
    if has_left {
        grantees.push(by_name);
    }
    grantees
}

/// Leaves out a group such as `staff`, which has all known members of another of `groups` and
/// more. Doing so lets no further known caller in.
fn without_enclosing_groups(groups: &BTreeSet<String>, members: &Members<'_>) -> BTreeSet<String> {
    let encloses = |outer: &str, inner: &str| match (members.get(outer), members.get(inner)) {
        (Some(outer), Some(inner)) => inner.len() < outer.len() && inner.is_subset(outer),
        _ => false,
    };
    let is_needed = |group: &&String| !groups.iter().any(|other| encloses(group, other));
    groups.iter().filter(is_needed).cloned().collect()
}

/// What those in both `a` and `b` did needs no rule of its own if all of `a` keep the tool.
fn merge_into_wider(grantees: &mut Grantees) {
    let all = Vec::from_iter(grantees.keys().cloned());
    let combinations = all.iter().filter(|one| matches!(one, Grantee::Groups(of) if of.len() > 1));
    for narrow in combinations {
        let Some(wide) = grantees.keys().find(|other| other.is_wider_than(narrow)).cloned() else {
            continue;
        };
        for (principal, calls) in grantees.remove(narrow).unwrap_or_default().calls {
            grantees.entry(wide.clone()).or_default().count(&principal, calls);
        }
    }
}

fn name_callers_if_too_long(grantees: &mut Grantees) {
    let bytes = |grantee: &Grantee| match grantee {
        Grantee::Groups(groups) if groups.len() > 1 => {
            groups.iter().map(|group| group.len() + BYTES_PER_GROUP).sum()
        }
        _ => 0,
    };
    if grantees.keys().map(bytes).sum::<usize>() <= MAX_COMBINATION_BYTES {
        return;
    }
    let (combinations, others): (Grantees, Grantees) =
        std::mem::take(grantees).into_iter().partition(|(grantee, _)| bytes(grantee) > 0);
    *grantees = others;
    for (principal, calls) in combinations.into_values().flat_map(|evidence| evidence.calls) {
        grantees.entry(Grantee::Principal(principal.clone())).or_default().count(&principal, calls);
    }
}
