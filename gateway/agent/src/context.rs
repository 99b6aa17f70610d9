//! Fits a conversation into the model's window, and reports how.
//!
//! The instructions, the task, the tools and room for the answer always stay. Results give way first,
//! the oldest first, to references. Then whole turns go, all but the last.

use serde_json::{Value, json};
use toolgate_catalog::Builtin;
use toolgate_config::ModelSettings;
use toolgate_output::tokens;
use toolgate_wire::stand_in::omitted;

use crate::model::Turn;
use crate::result::{Reason, Stop};

/// For a message's role and delimiters.
const FRAME_TOKENS: usize = 4;
const NOTE_TOKENS: usize = 70;

pub struct Conversation {
    pub instructions: String,
    pub task: String,
    pub exchanges: Vec<Exchange>,
}

/// A turn, and what came of each of its calls.
pub struct Exchange {
    pub turn: Turn,
    pub observations: Vec<Observation>,
}

pub struct Observation {
    pub text: String,
    pub tokens: usize,
    /// The id of an artifact that holds it, or will once it is wanted.
    pub artifact: Option<String>,
}

pub struct Context {
    pub messages: Vec<Value>,
    /// As JSON text.
    pub tools: Vec<String>,
    pub tokens: usize,
    /// The ids that its references name.
    pub artifacts: Vec<String>,
    pub report: Value,
}

pub fn cost(text: &str) -> usize {
    FRAME_TOKENS + tokens::count(text)
}

pub fn cost_of_turn(Turn { say, calls, .. }: &Turn) -> usize {
    cost(say.as_deref().unwrap_or_default())
        + calls.iter().map(|call| cost(&call.name) + cost(&call.arguments)).sum::<usize>()
}

/// Blocks.
pub fn fit(
    Conversation { instructions, task, exchanges }: &Conversation,
    tools: Vec<String>,
    model: &ModelSettings,
) -> Result<Context, Stop> {
    let fixed = [cost(instructions), cost(task), tools.iter().map(|tool| cost(tool)).sum()];
    let (limit, always) =
        (model.context_tokens.saturating_sub(model.max_output_tokens), fixed.iter().sum::<usize>());
    let mut sizes = Vec::from_iter(exchanges.iter().map(|own| {
        cost_of_turn(&own.turn) + own.observations.iter().map(|seen| seen.tokens).sum::<usize>()
    }));
    let mut total = always + sizes.iter().sum::<usize>();
    let over = |total: usize| {
        format!("{} tokens over the {limit} that leave room for the answer", total - limit)
    };

    let mut replaced = Vec::new();
    for ((turn, exchange), size) in exchanges.iter().enumerate().zip(&mut sizes) {
        for (call, seen) in exchange
            .observations
            .iter()
            .enumerate()
            .filter(|(_, seen)| seen.tokens > 2 * NOTE_TOKENS)
        {
            if total > limit {
                replaced.push((turn, call, seen, over(total)));
                (*size, total) =
                    (*size + NOTE_TOKENS - seen.tokens, total + NOTE_TOKENS - seen.tokens);
            }
        }
    }
    let (mut dropped, mut first) = (Vec::new(), 0);
    while let Some(size) = sizes.get(first).filter(|_| total > limit && first + 1 < sizes.len()) {
        dropped.push(json!({ "turn": first + 1, "tokens": size, "why": over(total) }));
        (total, first) = (total - size + if first == 0 { NOTE_TOKENS } else { 0 }, first + 1);
    }
    if total > limit {
        let [instructions, task, tools] = fixed;
        let parts = format!(
            "The instructions ({instructions}), the task ({task}), the tools ({tools}) and the last turn ({})",
            total - always
        );
        return Err(Reason::ContextOverflow.because(format!("{parts} are {}.", over(total))));
    }
    replaced.retain(|(turn, ..)| *turn >= first);

    let gap = if first > 0 {
        format!(
            "\n\n(Your first {first} turns are left out for lack of room. Their calls were made.)"
        )
    } else {
        String::new()
    };
    let mut messages = Vec::from_iter(
        (!instructions.is_empty()).then(|| json!({ "role": "system", "content": instructions })),
    );
    messages.push(json!({ "role": "user", "content": format!("{task}{gap}") }));
    for (index, Exchange { turn, observations }) in exchanges.iter().enumerate().skip(first) {
        let calls = turn.calls.iter().map(|call| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": sendable(&call.arguments) } }));
        messages.push(json!({ "role": "assistant", "content": turn.say, "tool_calls": Vec::from_iter(calls) }));
        for (place, (call, seen)) in turn.calls.iter().zip(observations).enumerate() {
            let is_replaced =
                replaced.iter().any(|(turn, call, ..)| (*turn, *call) == (index, place));
            messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": if is_replaced { reference(seen) } else { seen.text.clone() } }));
        }
    }
    let describe = |(turn, call, seen, why): &(usize, usize, &Observation, String)| json!({ "turn": turn + 1, "call": call + 1, "tokens": seen.tokens, "artifact": seen.artifact, "why": why });
    let (referenced, lost): (Vec<_>, Vec<_>) =
        replaced.iter().partition(|(_, _, seen, _)| seen.artifact.is_some());
    dropped.extend(lost.into_iter().map(describe));
    let included = ["instructions", "task", "tools"]
        .map(String::from)
        .into_iter()
        .chain((first..exchanges.len()).map(|turn| format!("turn {}", turn + 1)));
    let report = json!({
        "window": model.context_tokens,
        "tokens": { "instructions": fixed[0], "task": fixed[1], "tools": fixed[2], "history": total - always, "answer": model.max_output_tokens },
        "included": Vec::from_iter(included), "replaced": Vec::from_iter(referenced.iter().copied().map(describe)), "dropped": dropped,
    });
    Ok(Context {
        artifacts: referenced.iter().filter_map(|(_, _, seen, _)| seen.artifact.clone()).collect(),
        messages,
        tools,
        tokens: total,
        report,
    })
}

/// Some servers refuse a conversation in which earlier arguments are no JSON object.
fn sendable(arguments: &str) -> String {
    match toolgate_wire::json::Object::parse(arguments) {
        Ok(_) => arguments.into(),
        Err(_) => json!({ "unreadable": arguments }).to_string(),
    }
}

fn reference(Observation { tokens, artifact, .. }: &Observation) -> String {
    let way_back = artifact
        .as_ref()
        .map(|id| format!(" Read parts of it with {}, id {id}.", Builtin::ReadArtifact.name()));
    let result = omitted(format_args!("its result of {tokens} tokens, for lack of room"));
    format!("The call was made. {result}{}", way_back.unwrap_or_default())
}
