//! What a scripted model says, turn by turn.

use crate::field::Field;

#[derive(Debug, Clone, Default)]
pub struct ScriptedTurn {
    /// `None` for the agent that the run began with.
    pub agent: Option<String>,
    pub say: Option<String>,
    /// Each a tool, and its arguments as the model wrote them.
    pub calls: Vec<(String, String)>,
    pub is_truncated: bool,
    /// The request fails with these words.
    pub fail: Option<String>,
}

impl ScriptedTurn {
    pub(super) fn read_all(field: Field<'_>) -> Vec<Self> {
        field.each(|turn| {
            let mut table = turn.table()?;
            let turn = Self {
                agent: table.take("agent").and_then(Field::word),
                say: table.take("say").and_then(Field::string),
                calls: table.take("calls").map(|calls| calls.each(read_call)).unwrap_or_default(),
                is_truncated: table.take("truncated").and_then(Field::boolean).unwrap_or_default(),
                fail: table.take("fail").and_then(Field::string),
            };
            table.finish(&[]);
            Some(turn)
        })
    }
}

fn read_call(field: Field<'_>) -> Option<(String, String)> {
    let mut table = field.table()?;
    let (tool, arguments) = (
        table.require("tool").and_then(Field::word),
        table.take("args").map_or(Some("{}".into()), json_text),
    );
    table.finish(&[]);
    tool.zip(arguments)
}

/// A string stands for itself, which keeps every digit and can be broken on purpose.
pub(super) fn json_text(field: Field<'_>) -> Option<String> {
    if field.value().is_str() { field.string() } else { Some(field.json()?.to_string()) }
}
