//! What the ledger knows about one call.
//!
//! A call that can change something has two entries: `started`, before it is sent, and one for its
//! end. Any other call has one. Traces, metrics and the console are all made from these records.

mod checks;
mod detail;
mod files;
mod vocabulary;

use std::time::SystemTime;

pub use checks::{CheckPoint, CheckRecord, CheckVerdict};
pub use detail::{
    ApprovalUse, ApprovedBy, Attempt, AuditMatch, ClientCall, Compensation, Detail,
    RelayedQuestion, Resolution, Trace,
};
pub use files::{FileChange, FileState};
use toolgate_wire::json::{Object, ObjectWriter, parse_strict, quote, single_line};
pub use vocabulary::{AttemptOutcome, CallState, Code, QuestionOutcome, Stage};

/// One entry of the ledger about a call.
#[derive(Debug, Clone)]
pub struct CallRecord {
    pub id: String,
    pub started_at: SystemTime,
    pub run: String,
    /// Neither the caller nor a session named the run.
    pub run_is_implicit: bool,
    /// The ledger numbers a call as it first writes it. A later entry carries that number.
    pub step: Option<i64>,
    pub principal: String,
    pub client: Option<String>,
    pub tool: String,
    pub state: CallState,
    pub code: Option<Code>,
    /// JSON text, as the capture level lets it be kept.
    pub arguments: Option<String>,
    pub detail: Box<Detail>,
    /// The result to keep under the idempotency key, as JSON text. It is no part of the entry.
    pub result: Option<String>,
}

impl CallRecord {
    /// The call as one line of JSON.
    pub fn to_json(&self) -> String {
        let nullable = |text: Option<&str>| text.map_or_else(|| "null".to_owned(), quote);
        // Arguments that were refused as unreadable would trip up whoever reads this, too.
        let arguments = match self.arguments.as_deref() {
            Some(json) if parse_strict(json).is_ok() => single_line(json.to_owned()),
            other => nullable(other),
        };
        let mut line = ObjectWriter::default();
        line.string("id", &self.id)
            .string("started_at", &humantime::format_rfc3339_micros(self.started_at).to_string())
            .string("run", &self.run)
            .raw("step", &self.step.unwrap_or_default().to_string())
            .string("principal", &self.principal)
            .raw("client", &nullable(self.client.as_deref()))
            .string("tool", &self.tool)
            .string("state", self.state.as_str())
            .raw("code", &nullable(self.code.map(Code::as_str)))
            .raw("arguments", &arguments);
        line.extend(Object::parse(&self.detail.to_json()).unwrap_or_default().members());
        line.finish()
    }

    /// Roughly the memory that the call takes while it is queued.
    pub fn weight(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let files: usize = self.detail.files.iter().map(|file| 256 + file.path.len()).sum();
        1024 + length(&self.arguments) + length(&self.detail.message) + length(&self.result) + files
    }
}
