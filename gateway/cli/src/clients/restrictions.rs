//! What a client keeps from its agent, for one server.
//!
//! A client's rules name a server and its tools as that client sees them. They go on matching an
//! entry that keeps its name, but a namespace can also be reached by an entry for all of them. Each
//! is therefore either translated into the namespace, or is a reason not to import the server.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::file::LAUNCH_KEYS;

/// Keys of an entry that stay with the client, and say nothing about what the server may do.
const CLIENTS_KEYS: &[&str] = &[
    "timeout",
    "name",
    "description",
    "comment",
    "version",
    "gallery",
    "metadata",
    "alwaysLoad",
    "autoApprove",
    "alwaysAllow",
    "trust",
    "required",
    "startup_timeout_sec",
    "startup_timeout_ms",
    "tool_timeout_sec",
    "supports_parallel_tool_calls",
    "default_tools_approval_mode",
];
/// An unknown key with one of these in its name is taken for a restriction.
const RESTRICTING_WORDS: &[&str] = &[
    "tool",
    "deny",
    "denied",
    "block",
    "allow",
    "enable",
    "disable",
    "exclude",
    "include",
    "permission",
    "restrict",
    "readonly",
    "scope",
    "sandbox",
];

#[derive(Debug, Default)]
pub struct Restrictions {
    /// The first reason for which the server must not be served at all.
    pub exclusion: Option<Exclusion>,
    /// The client runs the server in a sandbox, whose rules no sandbox of ours can reproduce.
    pub is_sandboxed: bool,
    pub denied: BTreeSet<ToolPattern>,
    /// The tools for which the client always asks a person.
    pub asked: BTreeSet<ToolPattern>,
    /// If it is not empty, the client offers no other tools.
    pub only: BTreeSet<ToolPattern>,
    /// The entry's keys that restrict nothing, and that a namespace does not get.
    pub lost_keys: Vec<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Exclusion {
    #[error("it is disabled")]
    Disabled,
    #[error("it is switched off by `{setting}` in {}", .file.display())]
    SwitchedOff { setting: String, file: PathBuf },
    #[error(
        "it is not among `enabledMcpjsonServers` in {}; approve it in the client first",
        .0.display()
    )]
    Unapproved(PathBuf),
    #[error("the client uses another entry of that name here, from {}", .0.display())]
    Overridden(PathBuf),
    #[error("its `{0}` may restrict it, and cannot be carried over")]
    Key(String),
    #[error("{what} in {} may restrict it, and cannot be carried over", .file.display())]
    Setting { what: String, file: PathBuf },
    #[error("the client runs it in a sandbox, which cannot be carried over")]
    Sandboxed,
}

/// A glob over an upstream's own names for its tools.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolPattern {
    /// In the syntax of a namespace's file.
    pub glob: String,
    /// As the client has it.
    pub written: String,
}

impl ToolPattern {
    /// For a name in which only `*` is special.
    pub fn new(written: &str) -> Self {
        Self::translate(written, "_")
    }

    /// For a client that shows `a.b` and `a/b` as `a_b`, so that its rule for one holds for all.
    pub fn of_sanitized(written: &str) -> Self {
        Self::translate(written, "[!a-zA-Z0-9-]")
    }

    fn translate(written: &str, underscore: &str) -> Self {
        let mut glob = String::new();
        for character in written.chars() {
            match character {
                '_' => glob.push_str(underscore),
                '*' if glob.ends_with('*') => {}
                '?' | '[' | ']' | '{' | '}' | '\\' => glob.extend(['[', character, ']']),
                other => glob.push(other),
            }
        }
        Self { glob, written: written.into() }
    }

    pub fn matches_all(&self) -> bool {
        self.glob == "*"
    }
}

impl Restrictions {
    /// The restrictions in an entry itself. Clients and their forks spell them in several ways.
    pub(super) fn of_entry(settings: &Value) -> Self {
        let mut found = Self::default();
        let is_sandbox_off = settings.get("sandboxEnabled") == Some(&Value::Bool(false));
        for (key, value) in settings.as_object().into_iter().flatten() {
            match key.as_str() {
                _ if value.is_null() => {}
                "disabled" if *value == false => {}
                "enabled" if *value == true => {}
                "disabled" | "enabled" => found.exclude(Exclusion::Disabled),
                "sandboxEnabled" | "sandbox" => found.is_sandboxed = !is_sandbox_off,
                "disabledTools" | "excludeTools" | "excludedTools" | "disabled_tools" => {
                    match tool_list(value) {
                        Some(tools) if tools.iter().any(ToolPattern::matches_all) => {
                            found.exclude(Exclusion::Disabled);
                        }
                        Some(tools) => found.denied.extend(tools),
                        None => found.exclude(Exclusion::Key(key.clone())),
                    }
                }
                // Codex keeps each tool's approval mode there.
                "tools" if value.as_object().is_some_and(has_only_approval_modes) => {}
                "tools" | "includeTools" | "enabledTools" | "allowedTools" | "enabled_tools" => {
                    found.offer_only(key, value);
                }
                // Its variables may be what keeps the server read-only, or on a test database.
                "envFile" => found.exclude(Exclusion::Key(key.clone())),
                "oauth" | "auth" if value.get("scopes").or(value.get("scope")).is_some() => {
                    found.exclude(Exclusion::Key(format!("{key}.scopes")));
                }
                key if LAUNCH_KEYS.contains(&key) || CLIENTS_KEYS.contains(&key) => {}
                key if key.starts_with(['_', '$', '/']) => {}
                key if may_restrict(key) => found.exclude(Exclusion::Key(key.into())),
                key => found.lost_keys.push(key.into()),
            }
        }
        found
    }

    fn offer_only(&mut self, key: &str, list: &Value) {
        match tool_list(list) {
            Some(tools) if tools.is_empty() => self.exclude(Exclusion::Disabled),
            Some(tools) if tools.iter().any(ToolPattern::matches_all) => {}
            Some(tools) if self.only.is_empty() => self.only = tools,
            _ => self.exclude(Exclusion::Key(key.into())),
        }
    }

    pub(super) fn exclude(&mut self, why: Exclusion) {
        self.exclusion.get_or_insert(why);
    }

    /// Why the server cannot be imported, if it cannot.
    pub fn obstacle_to_import(&self) -> Option<Exclusion> {
        self.exclusion.clone().or(self.is_sandboxed.then_some(Exclusion::Sandboxed))
    }
}

fn tool_list(value: &Value) -> Option<BTreeSet<ToolPattern>> {
    value.as_array()?.iter().map(|name| Some(ToolPattern::new(name.as_str()?.trim()))).collect()
}

fn has_only_approval_modes(tools: &Map<String, Value>) -> bool {
    let is_mode = |tool: &Map<String, Value>| tool.keys().all(|key| key == "approval_mode");
    tools.values().all(|tool| tool.as_object().is_some_and(is_mode))
}

fn may_restrict(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
    RESTRICTING_WORDS.iter().any(|word| key.contains(word))
}
