//! A run's timeline: its calls, and its model's turns if the gateway drove it.

use std::io::{self, Write};
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;
use toolgate_agent::Usage;
use toolgate_core::CallRecord;
use toolgate_wire::text::{excerpt, printable};

use super::{bar, describe_file, ending, format_duration};
use crate::output::{counted, section, table};

/// The report that the agent's journal keeps of a turn.
#[derive(Deserialize)]
struct TurnReport {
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

/// A call or a turn.
struct TimelineRow {
    started_at: SystemTime,
    duration_us: u64,
    step: String,
    id: String,
    name: String,
    outcome: String,
}

impl From<&CallRecord> for TimelineRow {
    fn from(call: &CallRecord) -> Self {
        Self {
            started_at: call.started_at,
            duration_us: call.detail.duration_us.unwrap_or_default(),
            step: call.step.unwrap_or_default().to_string(),
            id: call.id.clone(),
            name: call.tool.clone(),
            outcome: ending(call),
        }
    }
}

pub fn draw(
    out: &mut impl Write,
    run: &str,
    calls: &[CallRecord],
    turns: Vec<Value>,
) -> io::Result<()> {
    let turns: Vec<TurnReport> =
        turns.into_iter().filter_map(|turn| serde_json::from_value(turn).ok()).collect();
    let mut rows = Vec::from_iter(calls.iter().map(TimelineRow::from));
    rows.extend(turns.iter().filter_map(TurnReport::row));
    rows.sort_by_key(|row| row.started_at);
    let began = rows.first().map_or(SystemTime::UNIX_EPOCH, |row| row.started_at);
    let start_us = |row: &TimelineRow| {
        let offset = row.started_at.duration_since(began).unwrap_or_default();
        u64::try_from(offset.as_micros()).unwrap_or(u64::MAX)
    };
    let ends = rows.iter().map(|row| start_us(row).saturating_add(row.duration_us));
    let total_us = ends.max().unwrap_or_default();

    let principal = calls
        .first()
        .map(|call| &*call.principal)
        .or(turns.first().map(|turn| &*turn.principal))
        .unwrap_or_default();
    let heading = format!(
        "Run {run} of {principal}: {} over {}, from {}",
        counted(calls.len(), "call"),
        format_duration(total_us),
        humantime::format_rfc3339_seconds(began)
    );
    writeln!(out, "{}\n", printable(&heading))?;
    let cells = Vec::from_iter(rows.into_iter().map(|row| {
        let bar = bar(start_us(&row), row.duration_us, total_us);
        [row.step, row.id, row.name, format_duration(row.duration_us), bar, row.outcome]
    }));
    table(out, ["STEP", "CALL", "TOOL", "TIME", "TIMELINE", "OUTCOME"], &cells)?;
    section(out, "Files", calls.iter().flat_map(files))?;
    section(out, "Causes", calls.iter().filter_map(cause))?;
    section(out, "Context", turns.iter().map(TurnReport::describe_context))?;
    section(out, "Said", turns.iter().filter_map(TurnReport::said))
}

fn files(call: &CallRecord) -> impl Iterator<Item = String> {
    let step = call.step.unwrap_or_default();
    call.detail.files.iter().map(move |file| format!("step {step} {}", describe_file(file)))
}

/// Why a call did not succeed, if the ledger says.
fn cause(call: &CallRecord) -> Option<String> {
    let step = call.step.unwrap_or_default();
    let stage = call.detail.stage?.as_str();
    let message = excerpt(call.detail.message.as_ref()?, 1000);
    Some(format!("step {step}, at {stage}: {message}"))
}

impl TurnReport {
    fn name(&self) -> String {
        format!("{}, turn {}", self.agent, self.turn)
    }

    fn said(&self) -> Option<String> {
        Some(format!("{}: {}", self.name(), excerpt(self.said.as_ref()?, 300)))
    }

    fn row(&self) -> Option<TimelineRow> {
        let intent = match self.calls.len() {
            _ if self.failed => "failed".into(),
            _ if self.truncated => "cut off".into(),
            0 => "answers".into(),
            count => format!("wants {}", counted(count, "call")),
        };
        let outcome =
            format!("{intent} ({} + {} tokens)", self.usage.input_tokens, self.usage.output_tokens);
        Some(TimelineRow {
            started_at: humantime::parse_rfc3339(&self.started_at).ok()?,
            duration_us: self.duration_us,
            step: "-".into(),
            id: "(model)".into(),
            name: self.name(),
            outcome,
        })
    }

    fn describe_context(&self) -> String {
        let sizes = ["instructions", "task", "tools", "history"].map(|part| {
            format!(
                "{part} {}",
                self.context.pointer(&format!("/tokens/{part}")).unwrap_or(&Value::Null)
            )
        });
        let cuts = ["replaced", "dropped"].into_iter().filter_map(|key| {
            let all = self.context.get(key)?.as_array()?;
            Some(format!("; {} {key}, at {}", all.len(), all.first()?.get("why")?.as_str()?))
        });
        format!("{}: {}{}", self.name(), sizes.join(", "), String::from_iter(cuts))
    }
}
