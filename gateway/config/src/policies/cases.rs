//! `[[test]]`: a call, and the decision that it should get.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::{Value, json};
use toolgate_policy::{Action, Effect, Labels, Principal, Trust};

use super::{ArrayOfTables, tables};
use crate::reader::types::{AnyJson, JsonObject, List, Name, OneOf, Word};
use crate::reader::{Field, Key, Keys, Required, ValueType, keys};
use crate::{LOCAL_PRINCIPAL, Place, Principals};

keys! {
    /// A call, and the decision that it should get.
    pub struct CaseKeys<'a> {
        /// Shown when it fails.
        name: Word,
        /// The tool's name.
        tool: Required<Word>,
        /// Makes the case about an imagined tool that has this effect.
        effect: OneOf<Effect>,
        /// The trust of the imagined tool's namespace. By default "reviewed".
        trust: OneOf<Trust>,
        /// The arguments.
        args: JsonObject,
        /// The decision.
        expect: Required<OneOf<Action>>,
        /// A rule that must be among those that decide, or "(guard)".
        rule: Word,
        /// The caller.
        principal: Word = LOCAL_PRINCIPAL.into(),
        /// The caller's client, as NAME/VERSION.
        client: Word,
        /// In place of the principal's own.
        groups: List<Word>,
        /// What the run has gathered.
        run_labels: List<Name>,
        /// What the principal has gathered.
        principal_labels: List<Name>,
        /// Besides the tool's own.
        tool_labels: List<Name>,
        /// The time, in UTC.
        now: SystemTime,
        /// What the user has said in the run, for the guard.
        user_words: Word,
        /// The run's earlier calls, which have succeeded.
        after: ArrayOfTables<EarlierKeys<'a>>,
    }
}

keys! {
    /// An earlier call of the run, and its result.
    pub struct EarlierKeys<'a> {
        /// The tool's name. In a case about an imagined tool, it is an imagined read.
        tool: Required<Word>,
        /// The arguments.
        args: JsonObject,
        /// A text, or structured content.
        result: AnyJson,
    }
}

/// A test of the policy.
#[derive(Debug)]
pub struct PolicyTest {
    pub name: String,
    pub place: Place,
    pub tool: String,
    /// Set if the case is about no tool of the deployment's.
    pub imagined: Option<ImaginedTool>,
    pub arguments: Value,
    pub expect: Action,
    /// The id of a rule that must be among those that decide.
    pub rule: Option<String>,
    /// The caller. `None` for the local principal.
    pub principal: Option<String>,
    /// Groups that replace the principal's own.
    pub groups: Option<Vec<String>>,
    pub client: Option<String>,
    pub labels: Labels,
    /// Labels that are added to the tool's own.
    pub tool_labels: BTreeSet<String>,
    pub now: Option<SystemTime>,
    pub user_words: Option<String>,
    /// Oldest first.
    pub earlier: Vec<EarlierExchange>,
}

impl PolicyTest {
    /// Whose call it is.
    pub fn caller(&self, principals: &Principals) -> Principal {
        let name = self.principal.as_deref().unwrap_or(LOCAL_PRINCIPAL);
        let configured = || principals.named(name).map(|principal| principal.groups.clone());
        let groups = self.groups.clone().or_else(configured).unwrap_or_default();
        Principal { name: name.into(), groups, missing_groups_claim: None }
    }
}

/// A call that a case's run has made before.
#[derive(Debug)]
pub struct EarlierExchange {
    pub tool: String,
    pub arguments: Value,
    /// As an upstream would send it.
    pub result: Value,
}

impl EarlierExchange {
    fn read(keys: EarlierKeys<'_>) -> Option<Self> {
        let tool = keys.tool.read();
        let arguments = keys.args.read().unwrap_or_else(|| json!({}));
        let result = match keys.result.read() {
            Some(Value::String(text)) => json!({ "content": [{ "type": "text", "text": text }] }),
            structured => json!({ "structuredContent": structured }),
        };
        keys.check_keys();
        Some(Self { tool: tool?, arguments, result })
    }
}

/// A tool that a case describes itself, so that rules can be tested before any server is added.
#[derive(Debug, Clone, Copy)]
pub struct ImaginedTool {
    pub effect: Effect,
    pub trust: Trust,
}

impl PolicyTest {
    pub(super) fn read(keys: CaseKeys<'_>) -> Option<Self> {
        let name = keys.name.read();
        let tool = keys.tool.read();
        let effect = keys.effect.read();
        let trust = keys.trust.read().unwrap_or(Trust::Reviewed);
        if !keys.effect.is_given() {
            keys.trust.report("goes only with `effect`", "add that, or remove this");
        }
        let arguments = keys.args.read().unwrap_or_else(|| json!({}));
        let expect = keys.expect.read();
        let rule = keys.rule.read();
        let principal = keys.principal.key.read();
        let client = keys.client.read();
        let groups = keys.groups.read();
        let run_labels = read_labels(&keys.run_labels);
        // What a run has gathered, its principal has too.
        let principal_labels = &read_labels(&keys.principal_labels) | &run_labels;
        let tool_labels = read_labels(&keys.tool_labels);
        let now = keys.now.read();
        let user_words = keys.user_words.read();
        let earlier = tables(&keys.after).filter_map(EarlierExchange::read).collect();
        keys.check_keys();
        let tool = tool?;
        Some(Self {
            name: name.unwrap_or_else(|| tool.clone()),
            place: keys.table.place(),
            tool,
            imagined: effect.map(|effect| ImaginedTool { effect, trust }),
            arguments,
            expect: expect?,
            labels: Labels { run: run_labels, principal: principal_labels, ..Labels::default() },
            rule,
            principal,
            groups,
            client,
            tool_labels,
            now,
            user_words,
            earlier,
        })
    }
}

fn read_labels(key: &Key<'_, List<Name>>) -> BTreeSet<String> {
    key.read().into_iter().flatten().collect()
}

/// A date and time in UTC, as a string or in TOML's own form.
impl ValueType<'_> for SystemTime {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let time =
            field.json()?.as_str().and_then(|text| humantime::parse_rfc3339_weak(text.trim()).ok());
        time.or_else(|| field.reject("is not a time in UTC", "write it like 2026-01-31T09:00:00Z"))
    }

    /// JSON Schema has no type for TOML's dates, and validators differ in what they make of them.
    fn schema() -> Value {
        AnyJson::schema()
    }
}
