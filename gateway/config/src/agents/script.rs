//! What a scripted model says, turn by turn.

use serde_json::Value;

use crate::reader::types::{AnyJson, List, Text, Word};
use crate::reader::{Field, Keys, Required, ValueType, keys};

keys! {
    /// A script for a model.
    pub struct ScriptKeys<'a> {
        /// What the model says, in order.
        turns: Required<List<ScriptedTurn>>,
    }
}

keys! {
    /// One answer of the model.
    struct TurnKeys<'a> {
        /// The agent whose turn this is. By default the one that the run began with.
        agent: Word,
        /// The answer's text.
        say: Text,
        /// The tool calls that the answer asks for.
        calls: List<ScriptedCall>,
        /// The answer is cut off at the limit on output tokens.
        truncated: bool = false,
        /// The request fails, with this message.
        fail: Text,
    }
}

keys! {
    struct CallKeys<'a> {
        /// The tool's name.
        tool: Required<Word>,
        /// The call's arguments.
        args: ScriptedJson,
    }
}

#[derive(Debug, Clone, Default)]
pub struct ScriptedTurn {
    /// The agent whose turn this is. `None` for the agent that the run began with.
    pub agent: Option<String>,
    pub say: Option<String>,
    /// Each call's tool, and its arguments as the model wrote them.
    pub calls: Vec<(String, String)>,
    pub is_truncated: bool,
    /// The request fails with this message.
    pub fail: Option<String>,
}

impl ScriptedTurn {
    pub(crate) fn read_script(keys: ScriptKeys<'_>) -> Option<Vec<Self>> {
        let turns = keys.turns.read();
        keys.check_keys();
        turns
    }
}

impl ValueType<'_> for ScriptedTurn {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let keys = field.read::<TurnKeys>()?;
        let turn = Self {
            agent: keys.agent.read(),
            say: keys.say.read(),
            calls: keys.calls.read().unwrap_or_default(),
            is_truncated: keys.truncated.read(),
            fail: keys.fail.read(),
        };
        keys.check_keys();
        Some(turn)
    }

    fn schema() -> Value {
        TurnKeys::table_schema()
    }
}

/// A tool's name, and its arguments as JSON text.
struct ScriptedCall;

impl ValueType<'_> for ScriptedCall {
    type Value = (String, String);

    fn read(field: Field<'_>) -> Option<Self::Value> {
        let keys = field.read::<CallKeys>()?;
        let tool = keys.tool.read();
        let arguments = if keys.args.is_given() { keys.args.read() } else { Some("{}".into()) };
        keys.check_keys();
        tool.zip(arguments)
    }

    fn schema() -> Value {
        CallKeys::table_schema()
    }
}

/// Any value, as JSON text. A string is taken for that text itself, so it keeps every digit and can
/// be malformed on purpose.
pub struct ScriptedJson;

impl ValueType<'_> for ScriptedJson {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        if field.value().is_str() { field.text() } else { Some(field.json()?.to_string()) }
    }

    fn schema() -> Value {
        AnyJson::schema()
    }
}
