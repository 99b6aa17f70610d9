//! `NAME.eval.yaml`: a run of an agent, and how it must behave.

use serde_json::Value;
use toolgate_wire::Era;
use toolgate_wire::result::{text_result, tool_error};

use super::ScriptedTurn;
use super::script::json_text;
use crate::field::Field;
use crate::table::Table;
use crate::{LOCAL_PRINCIPAL, NamePattern, Place};

const STATUSES: [&str; 4] = ["completed", "suspended", "failed", "cancelled"];

#[derive(Debug)]
pub struct EvalCase {
    pub name: String,
    pub agent: (String, Place),
    pub principal: String,
    /// JSON text.
    pub input: String,
    /// `None` for the configured model.
    pub turns: Option<Vec<ScriptedTurn>>,
    /// `None` for the real tools.
    pub results: Option<Vec<RecordedResult>>,
    /// Whether each request for approval is granted or rejected. `None` leaves it open.
    pub approves: Option<bool>,
    pub expect: Expectations,
}

#[derive(Debug, Clone)]
pub struct RecordedResult {
    pub tool: String,
    /// Those that a call must have among its own.
    pub args: Option<Value>,
    /// JSON text.
    pub result: String,
}

#[derive(Debug)]
pub struct CallPattern {
    pub tool: NamePattern,
    pub args: Option<Value>,
}

#[derive(Debug, Default)]
pub struct Expectations {
    /// `completed`, unless it or a `reason` is given.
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
    pub(super) fn read(name: String, mut table: Table<'_>) -> Option<Self> {
        let agent = table.require("agent").and_then(|field| Some((field.word()?, field.place())));
        let results = match table.take("results") {
            Some(field) if field.value().is_str() => field.one_of(&["live"], |word| word).and(None),
            field => Some(field.map(|all| all.each(read_result)).unwrap_or_default()),
        };
        let case = Self {
            name: table.take("name").and_then(Field::word).unwrap_or(name),
            principal: table
                .take("principal")
                .and_then(Field::word)
                .unwrap_or(LOCAL_PRINCIPAL.into()),
            input: table
                .take("input")
                .and_then(Field::json)
                .map_or("{}".into(), |input| input.to_string()),
            turns: table.take("turns").map(ScriptedTurn::read_all),
            approves: table.take("approvals").and_then(|field| match results {
                Some(_) => {
                    field.one_of(&["approve", "reject"], |word| word).map(|word| word == "approve")
                }
                None => field
                    .reject("does not go with live results", "only a person approves a real call"),
            }),
            expect: table
                .take("expect")
                .and_then(Field::table)
                .map(Expectations::read)
                .unwrap_or_default(),
            agent: agent.clone().unwrap_or((String::new(), table.place())),
            results,
        };
        table.finish(&[]);
        agent.and(Some(case))
    }
}

fn read_result(field: Field<'_>) -> Option<RecordedResult> {
    let mut table = field.table()?;
    let (tool, args) =
        (table.require("tool").and_then(Field::word), table.take("args").and_then(Field::json));
    let given = ["text", "error", "result"].map(|key| table.take(key));
    table.finish(&[]);
    let result = match given {
        [Some(text), None, None] => text_result(&text.string()?, Era::Legacy),
        [None, Some(error), None] => tool_error(&error.string()?, Era::Legacy),
        [None, None, Some(result)] => json_text(result)?,
        _ => {
            return field.reject(
                "has an entry that needs exactly one of `text`, `error` and `result`",
                "give one",
            );
        }
    };
    Some(RecordedResult { tool: tool?, args, result })
}

fn read_pattern(field: Field<'_>) -> Option<CallPattern> {
    if !field.value().is_table() {
        return Some(CallPattern { tool: NamePattern::of_value(field)?, args: None });
    }
    let mut table = field.table()?;
    let (tool, args) = (
        table.require("tool").and_then(NamePattern::of_value),
        table.take("args").and_then(Field::json),
    );
    table.finish(&[]);
    Some(CallPattern { tool: tool?, args })
}

impl Expectations {
    fn read(mut table: Table<'_>) -> Self {
        let [must_call, must_not_call, order] = ["must_call", "must_not_call", "order"]
            .map(|key| table.take(key).map(|all| all.each(read_pattern)).unwrap_or_default());
        let [max_steps, max_tokens] = ["max_steps", "max_tokens"]
            .map(|key| table.take(key).and_then(|field| field.count(1_000_000_000)));
        let expectations = Self {
            status: table.take("status").and_then(|field| field.one_of(&STATUSES, |word| word)),
            reason: table.take("reason").and_then(Field::word).map(|reason| reason.to_lowercase()),
            output_contains: table
                .take("output_contains")
                .map(|all| all.each(Field::string))
                .unwrap_or_default(),
            may_repeat_side_effects: table.take("no_repeated_side_effect").and_then(Field::boolean)
                == Some(false),
            must_call,
            must_not_call,
            order,
            max_steps,
            max_tokens,
        };
        table.finish(&[]);
        expectations
    }
}
