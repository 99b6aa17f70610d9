//! What the ledger knows about one call.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::SystemTime;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use toolgate_wire::json::{Object, ObjectWriter, parse_strict, quote, single_line};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// The gateway said no, and nothing was sent.
    Refused,
    /// On disk, and about to be sent.
    Started,
    Succeeded,
    Failed,
    Cancelled,
    /// It may have changed something, and nobody knows whether it did.
    Uncertain,
}

impl State {
    pub const ALL: [Self; 6] = [
        Self::Refused,
        Self::Started,
        Self::Succeeded,
        Self::Failed,
        Self::Cancelled,
        Self::Uncertain,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Started => "started",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Uncertain => "uncertain",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(text))
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    pub id: String,
    pub started_at: SystemTime,
    pub run: String,
    pub run_is_implicit: bool,
    /// The ledger numbers a call as it first writes it. A later entry carries that number.
    pub step: Option<i64>,
    pub principal: String,
    pub client: Option<String>,
    pub tool: String,
    pub state: State,
    pub code: Option<Cow<'static, str>>,
    /// JSON text.
    pub arguments: Option<String>,
    pub detail: Box<Detail>,
    /// JSON text to keep under its idempotency key. It is no part of the entry.
    pub result: Option<String>,
}

/// What is recorded but not searched by. It is stored as JSON, so it can grow without a migration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// The name that the client used, where it is not the tool's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_hash: Option<String>,
    /// That hash was not the pinned one, and the namespace only warns of drift.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drifted: bool,
    /// The contract that it was made under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    /// The gateway's own tool that carried the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_hash: Option<String>,
    /// The principal's, at the time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub audit: Vec<Audited>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approved>,
    /// The limit that refused the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// Redis was away, so its limits were counted without it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limits_failed_open: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
    pub attempts: Vec<Attempt>,
    /// The profile that held its program, and the parts of it that could not be enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unenforced: Vec<Cow<'static, str>>,
    /// What the upstream put to the caller.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub asked: Vec<Asked>,
    /// The status of the task that it began or asked after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The call that began that task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_of: Option<String>,
    /// The same for calls of one principal and tool whose arguments differ only in key order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_hash: Option<String>,
    /// Only for a call that has a `call_hash`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub safe_to_repeat: bool,
    /// A hash of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// The call whose result was returned for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    /// The call that this one was made in place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_for: Option<String>,
    /// The fallback that answered, or that may have acted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compensation: Option<Compensation>,
    /// The call that this one was made to undo.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compensates: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// Where a call that did not succeed came to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    pub arguments_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_hash: Option<String>,
    /// What was done about a result over its budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overflow: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<String>,
    /// How the result strays from the tool's output schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_problem: Option<String>,
    /// How many matches each rule had.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub redacted: BTreeMap<String, usize>,
    /// What the caller got of a result that was over its budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown_bytes: Option<usize>,
    /// Unless it is `tools/call`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Cow<'static, str>>,
    /// When each began, in microseconds from the call's start. It lasts until the next.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<(Cow<'static, str>, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
}

/// The trace that a call continues. Contexts are written as W3C `traceparent`s.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trace {
    pub parent: String,
    /// The transport's context, where the message had its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// A rule in audit mode that matched.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Audited {
    pub rule: String,
    pub action: Cow<'static, str>,
}

/// The request for approval that a call opened or used.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approved {
    pub id: String,
    pub decided_by: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub outcome: Cow<'static, str>,
    /// When it began, counted from the call's own start.
    pub start_us: u64,
    pub duration_us: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// For one on a fallback: its name, and the id of the call that was made of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Asked {
    pub method: String,
    /// `answered`, `unanswered` or `refused`.
    pub outcome: Cow<'static, str>,
}

/// The call that would undo another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compensation {
    pub tool: String,
    /// JSON text, so that every digit is kept. None if it is too large to keep.
    pub arguments: Option<String>,
    /// The arguments that would have come from a result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

/// Who said how an uncertain call had ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resolution {
    pub by: String,
    pub at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Resolution {
    pub fn now(by: String, note: Option<String>) -> Self {
        Self { by, note, at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string() }
    }
}

impl Detail {
    /// The `duration_us` of one that [`to_json`](Self::to_json) wrote, and whether it has a `resolution`. Parsing
    /// each entry again would cost as much as writing it. Within a string, these quotes would be escaped.
    pub(crate) fn glance(json: &str) -> (Option<u64>, bool) {
        static MARKS: LazyLock<[Finder<'static>; 2]> =
            LazyLock::new(|| [r#","arguments_bytes":"#, r#","resolution":{"#].map(Finder::new));
        let [end, resolution] = MARKS.each_ref().map(|mark| mark.find(json.as_bytes()));
        let before = end.and_then(|end| json.get(..end)?.rsplit_once(':'));
        let digits = before.filter(|(key, _)| key.ends_with(r#","duration_us""#));
        (digits.and_then(|(_, digits)| digits.parse().ok()), resolution.is_some())
    }

    pub(crate) fn to_json(&self) -> String {
        let mut json = Vec::with_capacity(1024);
        // Strings, integers and lists of them always serialise.
        let _ = serde_json::to_writer(&mut json, self);
        String::from_utf8(json).unwrap_or_default()
    }
}

impl Call {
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
            .raw("code", &nullable(self.code.as_deref()))
            .raw("arguments", &arguments);
        line.extend(Object::parse(&self.detail.to_json()).unwrap_or_default().members());
        line.finish()
    }

    /// Roughly the memory that the call takes while it is queued.
    pub fn weight(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        1024 + length(&self.arguments) + length(&self.detail.message) + length(&self.result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glance_is_not_misled_by_an_attempt_or_by_words() {
        let words = Some(r#"x,"duration_us":7,"arguments_bytes":1,"resolution":{"#.to_owned());
        let attempt = Attempt {
            outcome: "answered".into(),
            start_us: 1,
            duration_us: 2,
            error: None,
            tool: None,
            call: None,
        };
        for (duration_us, message, is_resolved) in
            [(Some(90), words.clone(), false), (None, words, true), (None, None, false)]
        {
            let resolution = is_resolved.then(|| Resolution::now("ann".into(), None));
            let detail = Detail {
                duration_us,
                message,
                resolution,
                attempts: vec![attempt.clone()],
                ..Detail::default()
            };
            assert_eq!(Detail::glance(&detail.to_json()), (duration_us, is_resolved));
        }
    }
}
