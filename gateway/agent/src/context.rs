//! Fits a conversation into the model's context window, and reports how.
//!
//! The instructions, the task, the tools and room for the answer always stay. While the rest is too
//! large, tool results are replaced by references to artifacts, the oldest first. If that is not
//! enough, whole turns are dropped, again the oldest first, but never the last.

use serde_json::{Value, json};
use toolgate_catalog::Builtin;
use toolgate_config::ModelSettings;
use toolgate_output::tokens;
use toolgate_wire::json::Object;
use toolgate_wire::stand_in::omitted;

use crate::model::{ModelTurn, RequestedCall};
use crate::result::{RunStop, StopReason};

/// The cost of a message's role and delimiters.
const FRAME_TOKENS: usize = 4;
/// The cost of a note that stands in for a result, or for the dropped turns.
const NOTE_TOKENS: usize = 70;

pub struct Conversation {
    pub instructions: String,
    pub task: String,
    pub completed_turns: Vec<CompletedTurn>,
}

/// A turn, and what came of each of its calls.
pub struct CompletedTurn {
    pub turn: ModelTurn,
    pub observations: Vec<Observation>,
}

/// A step's result, as the model is told it.
pub struct Observation {
    pub text: String,
    pub tokens: usize,
    /// The id of the artifact for the result. That is stored only once a reference names it.
    pub artifact: Option<String>,
}

/// What is sent to the model for one turn.
pub struct ModelContext {
    pub messages: Vec<Value>,
    /// The tools' definitions, as JSON text.
    pub tools: Vec<String>,
    pub tokens: usize,
    /// The ids of the artifacts that the messages refer to.
    pub artifacts: Vec<String>,
    /// What was included and what was left out, for `toolgate trace`.
    pub report: Value,
}

pub fn cost(text: &str) -> usize {
    FRAME_TOKENS + tokens::count(text)
}

pub fn cost_of_turn(ModelTurn { say, calls, .. }: &ModelTurn) -> usize {
    cost(say.as_deref().unwrap_or_default())
        + calls.iter().map(|call| cost(&call.name) + cost(&call.arguments)).sum::<usize>()
}

/// Blocks.
pub fn fit(
    conversation: &Conversation,
    tools: Vec<String>,
    model: &ModelSettings,
) -> Result<ModelContext, RunStop> {
    let instructions_tokens = cost(&conversation.instructions);
    let task_tokens = cost(&conversation.task);
    let tools_tokens: usize = tools.iter().map(|tool| cost(tool)).sum();
    let fixed_tokens = instructions_tokens + task_tokens + tools_tokens;
    let limit = model.context_tokens.saturating_sub(model.max_output_tokens);

    let mut layout = ContextLayout::new(&conversation.completed_turns, fixed_tokens, limit);
    layout.replace_results();
    layout.drop_turns();
    let history_tokens = layout.total - fixed_tokens;
    if layout.is_over_limit() {
        return Err(StopReason::ContextOverflow.because(format!(
            "The instructions ({instructions_tokens}), the task ({task_tokens}), the tools \
             ({tools_tokens}) and the last turn ({history_tokens}) are {}.",
            layout.excess()
        )));
    }

    let mut included = Vec::from(["instructions", "task", "tools"].map(String::from));
    let kept_turns = layout.first_turn()..conversation.completed_turns.len();
    included.extend(kept_turns.map(|turn| format!("turn {}", turn + 1)));
    // A result that has no artifact cannot be read again, so it counts as dropped.
    let (referenced, lost): (Vec<_>, Vec<_>) =
        layout.replaced.iter().partition(|result| result.observation.artifact.is_some());
    let mut dropped = layout.dropped_turns.clone();
    dropped.extend(lost.iter().map(|result| result.to_json()));
    let report = json!({
        "window": model.context_tokens,
        "tokens": {
            "instructions": instructions_tokens,
            "task": task_tokens,
            "tools": tools_tokens,
            "history": history_tokens,
            "answer": model.max_output_tokens,
        },
        "included": included,
        "replaced": Vec::from_iter(referenced.iter().map(|result| result.to_json())),
        "dropped": dropped,
    });
    let artifacts = referenced.iter().filter_map(|result| result.observation.artifact.clone());
    Ok(ModelContext {
        artifacts: artifacts.collect(),
        messages: layout.messages(&conversation.instructions, &conversation.task),
        tools,
        tokens: layout.total,
        report,
    })
}

/// Which parts of a conversation are left out so far, and the tokens that the rest takes.
struct ContextLayout<'a> {
    completed_turns: &'a [CompletedTurn],
    /// The tokens of each turn with its results, less what its replaced results have saved.
    sizes: Vec<usize>,
    total: usize,
    limit: usize,
    replaced: Vec<ReplacedResult<'a>>,
    /// For the report, an entry for each of the first turns.
    dropped_turns: Vec<Value>,
}

struct ReplacedResult<'a> {
    turn: usize,
    call: usize,
    observation: &'a Observation,
    why: String,
}

impl ReplacedResult<'_> {
    fn to_json(&self) -> Value {
        json!({
            "turn": self.turn + 1,
            "call": self.call + 1,
            "tokens": self.observation.tokens,
            "artifact": self.observation.artifact,
            "why": self.why,
        })
    }
}

impl<'a> ContextLayout<'a> {
    fn new(completed_turns: &'a [CompletedTurn], fixed_tokens: usize, limit: usize) -> Self {
        let sizes =
            Vec::from_iter(completed_turns.iter().map(|CompletedTurn { turn, observations }| {
                cost_of_turn(turn) + observations.iter().map(|result| result.tokens).sum::<usize>()
            }));
        let total = fixed_tokens + sizes.iter().sum::<usize>();
        Self {
            completed_turns,
            sizes,
            total,
            limit,
            replaced: Vec::new(),
            dropped_turns: Vec::new(),
        }
    }

    fn is_over_limit(&self) -> bool {
        self.total > self.limit
    }

    fn excess(&self) -> String {
        let Self { total, limit, .. } = self;
        format!("{} tokens over the {limit} that leave room for the answer", total - limit)
    }

    /// The index of the first turn that is kept.
    fn first_turn(&self) -> usize {
        self.dropped_turns.len()
    }

    fn replace_results(&mut self) {
        for (turn, completed) in self.completed_turns.iter().enumerate() {
            for (call, observation) in completed.observations.iter().enumerate() {
                // Replacing a small result would save too little.
                if !self.is_over_limit() || observation.tokens <= 2 * NOTE_TOKENS {
                    continue;
                }
                self.replaced.push(ReplacedResult { turn, call, observation, why: self.excess() });
                let saved = observation.tokens - NOTE_TOKENS;
                self.total -= saved;
                if let Some(size) = self.sizes.get_mut(turn) {
                    *size -= saved;
                }
            }
        }
    }

    fn drop_turns(&mut self) {
        let Some((_last, earlier)) = self.sizes.split_last() else { return };
        for (turn, size) in earlier.iter().enumerate() {
            if !self.is_over_limit() {
                break;
            }
            let entry = json!({ "turn": turn + 1, "tokens": size, "why": self.excess() });
            self.dropped_turns.push(entry);
            self.total -= size;
            if turn == 0 {
                self.total += NOTE_TOKENS;
            }
        }
        let first = self.first_turn();
        self.replaced.retain(|result| result.turn >= first);
    }

    fn is_replaced(&self, turn: usize, call: usize) -> bool {
        self.replaced.iter().any(|result| result.turn == turn && result.call == call)
    }

    fn messages(&self, instructions: &str, task: &str) -> Vec<Value> {
        let mut messages = Vec::new();
        if !instructions.is_empty() {
            messages.push(json!({ "role": "system", "content": instructions }));
        }
        let first = self.first_turn();
        let mut task = task.to_owned();
        if first > 0 {
            task += &format!(
                "\n\n(Your first {first} turns are left out for lack of room. \
                 Their calls were made.)"
            );
        }
        messages.push(json!({ "role": "user", "content": task }));
        for (turn_index, completed) in self.completed_turns.iter().enumerate().skip(first) {
            let CompletedTurn { turn, observations } = completed;
            let calls = Vec::from_iter(turn.calls.iter().map(call_json));
            messages.push(json!({ "role": "assistant", "content": turn.say, "tool_calls": calls }));
            for (index, (call, observation)) in turn.calls.iter().zip(observations).enumerate() {
                let text = if self.is_replaced(turn_index, index) {
                    reference(observation)
                } else {
                    observation.text.clone()
                };
                messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": text }));
            }
        }
        messages
    }
}

fn call_json(call: &RequestedCall) -> Value {
    json!({
        "id": call.id,
        "type": "function",
        "function": { "name": call.name, "arguments": sendable(&call.arguments) },
    })
}

/// Some servers refuse a conversation in which earlier arguments are no JSON object.
fn sendable(arguments: &str) -> String {
    match Object::parse(arguments) {
        Ok(_) => arguments.into(),
        Err(_) => json!({ "unreadable": arguments }).to_string(),
    }
}

fn reference(Observation { tokens, artifact, .. }: &Observation) -> String {
    let how_to_read = artifact
        .as_ref()
        .map(|id| format!(" Read parts of it with {}, id {id}.", Builtin::ReadArtifact.name()));
    let result = omitted(format_args!("its result of {tokens} tokens, for lack of room"));
    format!("The call was made. {result}{}", how_to_read.unwrap_or_default())
}
