//! A run's timeline: its calls, and its model's turns if the gateway drove it.

use std::io::{self, Write};
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;
use toolgate_agent::Usage;
use toolgate_core::CallRecord;
use toolgate_wire::text::{excerpt, printable};

use super::{bar, ending, time};
use crate::output::{counted, section, table};

#[derive(Deserialize)]
struct Turn {
    turn: u64,
    agent: String,
    principal: String,
    started_at: String,
    duration_us: u64,
    said: Option<String>,
    calls: Vec<String>,
    truncated: bool,
    #[serde(default)]
    failed: bool,
    usage: Usage,
    context: Value,
}

/// When it began, how long it took, and its step, id, name and outcome.
type Part = (SystemTime, u64, [String; 4]);

pub fn draw(
    out: &mut impl Write,
    run: &str,
    calls: &[CallRecord],
    turns: Vec<Value>,
) -> io::Result<()> {
    let turns = Vec::<Turn>::from_iter(
        turns.into_iter().filter_map(|turn| serde_json::from_value(turn).ok()),
    );
    let of_call = |call: &CallRecord| {
        (
            call.started_at,
            call.detail.duration_us.unwrap_or_default(),
            [
                call.step.unwrap_or_default().to_string(),
                call.id.clone(),
                call.tool.clone(),
                ending(call),
            ],
        )
    };
    let mut parts = Vec::<Part>::from_iter(
        calls.iter().map(of_call).chain(turns.iter().filter_map(Turn::part)),
    );
    parts.sort_by_key(|(at, ..)| *at);
    let began = parts.first().map_or(SystemTime::UNIX_EPOCH, |(at, ..)| *at);
    let start_us = |at: &SystemTime| {
        at.duration_since(began).unwrap_or_default().as_micros().try_into().unwrap_or(u64::MAX)
    };
    let all_us = parts
        .iter()
        .map(|(at, took, _)| start_us(at).saturating_add(*took))
        .max()
        .unwrap_or_default();
    let principal = calls
        .first()
        .map(|call| &*call.principal)
        .or(turns.first().map(|turn| &*turn.principal))
        .unwrap_or_default();
    let (count, began) = (counted(calls.len(), "call"), humantime::format_rfc3339_seconds(began));
    writeln!(
        out,
        "{}\n",
        printable(&format!(
            "Run {run} of {principal}: {count} over {}, from {began}",
            time(all_us)
        ))
    )?;
    let row = |(at, took, [step, id, name, outcome]): Part| {
        [step, id, name, time(took), bar(start_us(&at), took, all_us), outcome]
    };
    table(
        out,
        ["STEP", "CALL", "TOOL", "TIME", "TIMELINE", "OUTCOME"],
        &Vec::from_iter(parts.into_iter().map(row)),
    )?;
    let causes = calls.iter().filter_map(|call| {
        let (detail, step) = (&call.detail, call.step.unwrap_or_default());
        Some(format!(
            "step {step}, at {}: {}",
            detail.stage?.as_str(),
            excerpt(detail.message.as_ref()?, 1000)
        ))
    });
    section(out, "Causes", causes)?;
    section(out, "Context", turns.iter().map(Turn::context_in_words))?;
    section(
        out,
        "Said",
        turns.iter().filter_map(|turn| {
            Some(format!("{}: {}", turn.name(), excerpt(turn.said.as_ref()?, 300)))
        }),
    )
}

impl Turn {
    fn name(&self) -> String {
        format!("{}, turn {}", self.agent, self.turn)
    }

    fn part(&self) -> Option<Part> {
        let intent = match self.calls.len() {
            _ if self.failed => "failed".into(),
            _ if self.truncated => "cut off".into(),
            0 => "answers".into(),
            count => format!("wants {}", counted(count, "call")),
        };
        let outcome =
            format!("{intent} ({} + {} tokens)", self.usage.input_tokens, self.usage.output_tokens);
        Some((
            humantime::parse_rfc3339(&self.started_at).ok()?,
            self.duration_us,
            ["-".into(), "(model)".into(), self.name(), outcome],
        ))
    }

    fn context_in_words(&self) -> String {
        let sizes = ["instructions", "task", "tools", "history"].map(|part| {
            format!(
                "{part} {}",
                self.context.pointer(&format!("/tokens/{part}")).unwrap_or(&Value::Null)
            )
        });
        let cuts = ["replaced", "dropped"].into_iter().filter_map(|fate| {
            let all = self.context.get(fate)?.as_array()?;
            Some(format!("; {} {fate}, at {}", all.len(), all.first()?.get("why")?.as_str()?))
        });
        format!("{}: {}{}", self.name(), sizes.join(", "), String::from_iter(cuts))
    }
}
