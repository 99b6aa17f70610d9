//! All that a decision may depend on.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::Value;

use crate::guard::{Assessment, Profile, Traits};
use crate::{Effect, Footprint, History, Rate, Risk, Trust};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolFacts {
    /// `namespace__upstreamname`, whatever clients call it.
    pub name: String,
    pub namespace: String,
    pub effect: Effect,
    pub risk: Risk,
    pub trust: Trust,
    pub labels: BTreeSet<String>,
    /// What the guard takes the tool to do.
    pub profile: Profile,
    /// The id and rate of a limit that the tool's service sets, for all callers together.
    pub own_limit: Option<(String, Rate)>,
}

impl ToolFacts {
    /// Whether this is the pseudo-tool that stands for a namespace's `resources/read`.
    pub fn reads_resources(&self) -> bool {
        let local =
            self.name.strip_prefix(&self.namespace).and_then(|rest| rest.strip_prefix("__"));
        self.effect == Effect::Read && local == Some(toolgate_wire::Method::ReadResource.as_str())
    }
}

/// The authenticated caller.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Principal {
    pub name: String,
    pub groups: Vec<String>,
    /// The name of the groups claim, if the caller's token lacks it. The caller may then be in any
    /// group.
    pub missing_groups_claim: Option<String>,
}

/// The labels of the tools that were called before.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels {
    /// Of those called in this run.
    pub run: BTreeSet<String>,
    /// Of those called in any of the principal's recent runs.
    pub principal: BTreeSet<String>,
    /// What the guard has found this run to have done.
    pub traits: Traits,
}

#[derive(Debug, Clone, Copy)]
pub struct CallFacts<'a> {
    pub principal: &'a Principal,
    /// `name/version`, as the client describes itself.
    pub client: Option<&'a str>,
    pub run: &'a str,
    pub labels: &'a Labels,
    pub history: &'a History,
    pub arguments: &'a Value,
    pub footprint: &'a Footprint,
    /// What the guard makes of the call.
    pub guard: &'a Assessment,
    pub now: SystemTime,
}
