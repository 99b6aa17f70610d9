//! Which calls a query is for.

use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::types::Value;
use ulid::Ulid;

use toolgate_core::CallState;

/// A call must match all that is set.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    /// An id, for the next page.
    pub before: Option<String>,
    pub run: Option<String>,
    pub principal: Option<String>,
    /// A name or a glob.
    pub tool: Option<String>,
    pub states: Vec<CallState>,
    pub codes: Vec<String>,
}

/// A span back from now, such as `2h`, a date in UTC, or an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let ago = || {
        let span = humantime::parse_duration(text.trim_end_matches("ago")).ok()?;
        Some(SystemTime::now().checked_sub(span).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH))
    };
    let exact = |time: String| chrono::DateTime::parse_from_rfc3339(&time).ok().map(Into::into);
    let found =
        ["", "Z", ":00Z", "T00:00:00Z"].into_iter().find_map(|rest| exact(format!("{text}{rest}")));
    found.or_else(ago).ok_or("write a span such as 2h or 7d, a date such as 2026-01-31, or a time such as 2026-01-31T14:00:00Z")
}

impl Filter {
    /// Ids begin with their call's time.
    pub(super) fn ids(&self) -> (String, String) {
        let at = |time| {
            Ulid::from_parts((toolgate_core::micros(time) / 1000).unsigned_abs(), 0).to_string()
        };
        let ends = self.until.map(at).into_iter().chain(self.before.clone());
        (self.since.map(at).unwrap_or_default(), ends.min().unwrap_or_else(|| "~".into()))
    }

    /// For the run, the principal, the tool, the state and the code, the values of which it must have one.
    pub(super) fn wanted(&self) -> [Vec<&str>; 5] {
        let [run, principal, tool] =
            [&self.run, &self.principal, &self.tool].map(|value| Vec::from_iter(value.as_deref()));
        [
            run,
            principal,
            tool,
            self.states.iter().map(|state| state.as_str()).collect(),
            self.codes.iter().map(String::as_str).collect(),
        ]
    }

    /// The two ends of the ids, and then the five that are [`wanted`](Self::wanted).
    pub(super) fn parameters(&self) -> Vec<Value> {
        let ((from, to), [.., states, codes]) = (self.ids(), self.wanted());
        let any_of =
            |words: Vec<&str>| (!words.is_empty()).then(|| format!(" {} ", words.join(" ")));
        let all = [
            Some(from),
            Some(to),
            self.run.clone(),
            self.principal.clone(),
            self.tool.clone(),
            any_of(states),
            any_of(codes),
        ];
        all.into_iter().map(Value::from).collect()
    }
}
