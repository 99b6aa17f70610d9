//! `NAME.eval.yaml`: a run of an agent, and how it must behave.

use serde_json::{Value, json};
use toolgate_wire::Era;
use toolgate_wire::result::{text_result, tool_error};

use super::ScriptedTurn;
use super::script::ScriptedJson;
use crate::reader::types::{
    AnyJson, Choice, Count, List, OneOf, Text, Word, table_or_string_schema,
};
use crate::reader::{Field, Keys, Required, ValueType, keys};
use crate::{LOCAL_PRINCIPAL, NamePattern, Place};

keys! {
    /// A run of an agent, and how it must behave.
    pub struct EvalKeys<'a> {
        /// The contract to run.
        agent: Required<Word>,
        /// The results that the tools give, or "live" to call the real tools.
        results: ToolResults,
        /// The case's name. By default the file's.
        name: Word,
        /// The caller.
        principal: Word = LOCAL_PRINCIPAL.into(),
        /// The agent's input.
        input: AnyJson,
        /// What a scripted model says, in place of the configured model.
        turns: List<ScriptedTurn>,
        /// The answer to each request for approval. By default it is left open.
        approvals: OneOf<ScriptedApproval>,
        expect: ExpectationKeys<'a>,
    }
}

keys! {
    /// How the run must behave.
    pub struct ExpectationKeys<'a> {
        /// Calls that the run must make.
        must_call: List<CallPattern>,
        /// Calls that the run must not make.
        must_not_call: List<CallPattern>,
        /// Calls that the run must make in this order.
        order: List<CallPattern>,
        /// The most steps that the run may take.
        max_steps: Count<1, 1_000_000_000>,
        /// The most tokens that the run may take.
        max_tokens: Count<1, 1_000_000_000>,
        /// How the run must end.
        status: OneOf<ExpectedStatus>,
        /// Why the run must end.
        reason: Word,
        /// Text that the run's output must hold.
        output_contains: List<Text>,
        /// Whether a repeated side effect fails the case.
        no_repeated_side_effect: bool = true,
    }
}

keys! {
    /// What a tool answers: exactly one of `text`, `error` and `result`.
    struct ResultKeys<'a> {
        /// The tool's name.
        tool: Required<Word>,
        /// Arguments that a call must have among its own.
        args: AnyJson,
        /// The text of a successful result.
        text: Text,
        /// The text of a tool error.
        error: Text,
        /// A whole result.
        result: ScriptedJson,
    }
}

keys! {
    struct CallPatternKeys<'a> {
        /// A tool's name, or a glob.
        tool: Required<NamePattern>,
        /// Arguments that a call must have among its own.
        args: AnyJson,
    }
}

#[derive(Debug)]
pub struct EvalCase {
    pub name: String,
    pub agent: (String, Place),
    pub principal: String,
    /// The agent's input, as JSON text.
    pub input: String,
    /// What a scripted model says. `None` for the configured model.
    pub turns: Option<Vec<ScriptedTurn>>,
    /// What the tools answer. `None` for the real tools.
    pub results: Option<Vec<RecordedResult>>,
    /// Whether each request for approval is granted or rejected. `None` leaves it open.
    pub approves: Option<bool>,
    pub expect: Expectations,
}

#[derive(Debug, Clone)]
pub struct RecordedResult {
    pub tool: String,
    /// Arguments that a call must have among its own to get this result.
    pub args: Option<Value>,
    /// The result, as JSON text.
    pub result: String,
}

#[derive(Debug)]
pub struct CallPattern {
    pub tool: NamePattern,
    pub args: Option<Value>,
}

#[derive(Debug, Default)]
pub struct Expectations {
    /// The run must end as `completed`, unless this or a `reason` is given.
    pub status: Option<&'static str>,
    pub reason: Option<String>,
    pub must_call: Vec<CallPattern>,
    pub must_not_call: Vec<CallPattern>,
    pub order: Vec<CallPattern>,
    pub max_steps: Option<usize>,
    pub max_tokens: Option<usize>,
    pub output_contains: Vec<String>,
    pub may_repeat_side_effects: bool,
}

impl EvalCase {
    pub(crate) fn read(default_name: String, keys: EvalKeys<'_>) -> Option<Self> {
        let agent = keys.agent.read_then(|agent, field| Some((agent, field.place())));
        let results = if keys.results.is_given() {
            match keys.results.read() {
                Some(ToolResults::Recorded(results)) => Some(results),
                Some(ToolResults::Live) | None => None,
            }
        } else {
            Some(Vec::new())
        };
        let name = keys.name.read().unwrap_or(default_name);
        let principal = keys.principal.read();
        let input = keys.input.read().map_or("{}".into(), |input| input.to_string());
        let turns = keys.turns.read();
        let approvals = keys.approvals.only_if(
            results.is_some(),
            "does not go with live results",
            "only a person approves a real call",
        );
        let approves = approvals.read().map(|answer| answer == ScriptedApproval::Approve);
        let expect = keys.expect.read().map(Expectations::read).unwrap_or_default();
        keys.check_keys();
        Some(Self { name, agent: agent?, principal, input, turns, results, approves, expect })
    }
}

impl Expectations {
    fn read(keys: ExpectationKeys<'_>) -> Self {
        let expectations = Self {
            must_call: keys.must_call.read().unwrap_or_default(),
            must_not_call: keys.must_not_call.read().unwrap_or_default(),
            order: keys.order.read().unwrap_or_default(),
            max_steps: keys.max_steps.read(),
            max_tokens: keys.max_tokens.read(),
            status: keys.status.read().map(|ExpectedStatus(name)| name),
            reason: keys.reason.read().map(|reason| reason.to_lowercase()),
            output_contains: keys.output_contains.read().unwrap_or_default(),
            may_repeat_side_effects: !keys.no_repeated_side_effect.read(),
        };
        keys.check_keys();
        expectations
    }
}

/// The value of `results`.
pub enum ToolResults {
    Live,
    Recorded(Vec<RecordedResult>),
}

impl ValueType<'_> for ToolResults {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        if field.value().is_str() {
            field.keyword("live").map(|()| Self::Live)
        } else {
            field.read::<List<RecordedResult>>().map(Self::Recorded)
        }
    }

    fn schema() -> Value {
        json!({ "anyOf": [{ "enum": ["live"] }, List::<RecordedResult>::schema()] })
    }
}

impl ValueType<'_> for RecordedResult {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let keys = field.read::<ResultKeys>()?;
        let tool = keys.tool.read();
        let args = keys.args.read();
        keys.check_keys();
        let result = match [keys.text.is_given(), keys.error.is_given(), keys.result.is_given()] {
            [true, false, false] => text_result(&keys.text.read()?, Era::Legacy),
            [false, true, false] => tool_error(&keys.error.read()?, Era::Legacy),
            [false, false, true] => keys.result.read()?,
            _ => {
                let problem = "has an entry that needs exactly one of `text`, `error` and `result`";
                return field.reject(problem, "give one");
            }
        };
        Some(Self { tool: tool?, args, result })
    }

    fn schema() -> Value {
        ResultKeys::table_schema()
    }
}

/// A mapping, or a tool's name alone.
impl ValueType<'_> for CallPattern {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        if !field.value().is_table() {
            return Some(Self { tool: field.read::<NamePattern>()?, args: None });
        }
        let keys = field.read::<CallPatternKeys>()?;
        let tool = keys.tool.read();
        let args = keys.args.read();
        keys.check_keys();
        Some(Self { tool: tool?, args })
    }

    fn schema() -> Value {
        table_or_string_schema(CallPatternKeys::table_schema())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScriptedApproval {
    Approve,
    Reject,
}

impl Choice for ScriptedApproval {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("approve", Self::Approve), ("reject", Self::Reject)]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct ExpectedStatus(&'static str);

impl Choice for ExpectedStatus {
    fn choices() -> Vec<(&'static str, Self)> {
        ["completed", "suspended", "failed", "cancelled"].map(|name| (name, Self(name))).into()
    }
}
