//! Writes an allow-list as rules.
//!
//! A name goes in a list of patterns where it can. One that `check` would take for a slip, such as
//! that of a principal who has left, or that no pattern can spell, goes in the rule's condition.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use toolgate_catalog::{Lock, facts_offline, may_name_client_tool};
use toolgate_config::Config;
use toolgate_policy::ClientTool;
use toolgate_wire::json::quote;

use super::ID_PREFIX;
use super::allowlist::{Allowlist, Grantee};

const GLOB_SYNTAX: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];
const MAX_ID_CHARS: usize = 80;
const MAX_INLINE_LIST_BYTES: usize = 80;

const NOT_THEIRS: &str = "The tool is kept for those who have needed it.";
const UNUSED: &str = "Nobody has needed the tool yet.";
const OVERRULING: &str =
    "  # `check` would warn of an allow that nobody used, which this overrules";

#[derive(Default)]
pub struct DraftRule {
    pub id: String,
    /// One of the tools that it is about. `None` for the rule about all other tools.
    pub example: Option<String>,
    tools: Vec<String>,
    groups: Vec<String>,
    principals: Vec<String>,
    /// All of them must hold.
    conditions: Vec<String>,
    accepts_overruling: bool,
}

/// One rule for each set of tools that the same callers keep, and one for all other tools.
pub fn of(config: &Config, lock: &Lock, allowlist: &Allowlist) -> Vec<DraftRule> {
    let mut sets: BTreeMap<(Vec<&Grantee>, bool), Vec<&String>> = BTreeMap::new();
    for (tool, grantees) in &allowlist.0 {
        let is_pattern = is_tool_pattern(config, lock, tool);
        sets.entry((grantees.keys().collect(), is_pattern)).or_default().push(tool);
    }
    let mut rest = DraftRule { id: format!("{ID_PREFIX}:unused"), ..DraftRule::default() };
    let mut named_in_conditions = Vec::new();
    let mut ids = BTreeSet::from([rest.id.clone()]);
    let mut rules = Vec::new();
    for ((grantees, is_pattern), tools) in sets {
        let id = unique_id(&grantees, &mut ids);
        let example = tools.first().map(|tool| (*tool).clone());
        let mut rule = DraftRule { id, example, ..DraftRule::default() };
        if is_pattern {
            rule.tools.extend(tools.iter().map(|tool| escaped(tool)));
            rest.tools.extend(tools.iter().map(|tool| exception(tool)));
        } else {
            rule.conditions.push(format!("tool.name in {}", cel_list(&tools)));
            named_in_conditions.extend(tools);
        }
        rule.except(config, &grantees);
        rules.push(rule);
    }
    rest.tools.sort();
    if !named_in_conditions.is_empty() {
        rest.conditions.push(format!("!(tool.name in {})", cel_list(&named_in_conditions)));
    }
    rules.push(rest);
    rules
}

pub fn to_toml(rules: &[DraftRule]) -> String {
    rules.iter().map(DraftRule::to_toml).collect()
}

impl DraftRule {
    /// `check` warns of an `allow` that a rule without a condition always overrules.
    pub fn accept_overruling(&mut self) {
        self.accepts_overruling = true;
    }

    fn except(&mut self, config: &Config, grantees: &[&Grantee]) {
        let principals = &config.gateway.principals;
        let has_provider = principals.provider.is_some();
        let is_known_group =
            |group| has_provider || principals.all().any(|known| known.groups.contains(group));
        let is_known_name = |name| has_provider || principals.named(name).is_some();
        let mut other_names = Vec::new();
        for grantee in grantees {
            match grantee {
                Grantee::Principal(name) if is_spellable(name) && is_known_name(name) => {
                    self.principals.push(exception(name));
                }
                Grantee::Principal(name) => other_names.push(name),
                Grantee::Groups(groups) => match groups.first() {
                    Some(only)
                        if groups.len() == 1 && is_spellable(only) && is_known_group(only) =>
                    {
                        self.groups.push(exception(only));
                    }
                    _ => self.conditions.push(is_not_in_all(groups)),
                },
            }
        }
        if !other_names.is_empty() {
            self.conditions.push(format!("!(principal.name in {})", cel_list(&other_names)));
        }
    }

    fn to_toml(&self) -> String {
        let mut text = format!("\n[[rule]]\nid         = {}\n", toml_string(&self.id));
        let lists =
            [("tools", &self.tools), ("groups", &self.groups), ("principals", &self.principals)];
        for (key, patterns) in lists.into_iter().filter(|(_, patterns)| !patterns.is_empty()) {
            text += &format!("{key:10} = {}\n", toml_list(patterns));
        }
        if !self.conditions.is_empty() {
            text += &format!("when       = {}\n", toml_string(&self.conditions.join(" && ")));
        } else if self.accepts_overruling {
            text += &format!("when       = \"true\"{OVERRULING}\n");
        }
        let reason = if self.example.is_some() { NOT_THEIRS } else { UNUSED };
        format!("{text}action     = \"deny\"\nreason     = {}\n", toml_string(reason))
    }
}

/// Whether `check` accepts a pattern that is this tool's name.
fn is_tool_pattern(config: &Config, lock: &Lock, tool: &str) -> bool {
    let is_known = match ClientTool::own_name(tool) {
        Some(own) => {
            ClientTool::COMMON.iter().any(|(common, _)| *common == own)
                || (may_name_client_tool(tool) && !tool.contains(GLOB_SYNTAX))
        }
        None => facts_offline(config, lock, tool, &Value::Null).is_ok_and(|own| own.name == tool),
    };
    is_known && is_spellable(tool)
}

/// Patterns are trimmed, and a `!` before one makes it an exception.
fn is_spellable(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.starts_with('!')
}

/// The glob that matches `name` and nothing else.
fn escaped(name: &str) -> String {
    let mut glob = String::new();
    for character in name.chars() {
        if GLOB_SYNTAX.contains(&character) {
            glob.push('\\');
        }
        glob.push(character);
    }
    glob
}

fn exception(name: &str) -> String {
    format!("!{}", escaped(name))
}

fn is_not_in_all(groups: &BTreeSet<String>) -> String {
    let tests = groups.iter().map(|group| format!("{} in principal.groups", quote(group)));
    format!("!({})", Vec::from_iter(tests).join(" && "))
}

/// A JSON string is a CEL string too.
fn cel_list(names: &[&String]) -> String {
    format!("[{}]", Vec::from_iter(names.iter().map(|name| quote(name))).join(", "))
}

/// An id that says who keeps the rule's tools, so that it stays the same in the next draft.
fn unique_id(grantees: &[&Grantee], taken: &mut BTreeSet<String>) -> String {
    let names = grantees.iter().map(|grantee| match grantee {
        Grantee::Groups(groups) => Vec::from_iter(groups.iter().cloned()).join("-and-"),
        Grantee::Principal(name) => name.clone(),
    });
    let fit = |c: char| if c.is_ascii_alphanumeric() || "-_./@".contains(c) { c } else { '_' };
    let names = Vec::from_iter(names).join("/");
    let stem =
        format!("{ID_PREFIX}:{}", String::from_iter(names.chars().take(MAX_ID_CHARS).map(fit)));
    let mut id = stem.clone();
    let mut number = 1;
    while !taken.insert(id.clone()) {
        number += 1;
        id = format!("{stem}:{number}");
    }
    id
}

pub fn toml_string(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

pub fn toml_list<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| toml_string(item)));
    let inline = format!("[{}]", items.join(", "));
    if inline.len() <= MAX_INLINE_LIST_BYTES {
        return inline;
    }
    format!("[\n{}]", String::from_iter(items.iter().map(|item| format!("  {item},\n"))))
}
