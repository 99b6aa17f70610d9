//! Which calls a query is for.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{Local, NaiveDate};
use toolgate_core::{CallState, micros};
use ulid::Ulid;

const TIME_FORMS: &str = "write today, yesterday, a span such as 2h or 7d, a date such as \
    2026-01-31, or a time such as 2026-01-31T14:00:00Z";
/// Sorts after every id.
const PAST_ALL_IDS: &str = "~";

/// A call must match all that is set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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
    /// The caller was in one of these groups at the time. An empty list matches no call.
    pub groups: Option<Vec<String>>,
}

/// Reads `today` or `yesterday`, which begin at local midnight, a span back from now such as `2h`,
/// a date in UTC, or an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let today = || Local::now().date_naive();
    if text.eq_ignore_ascii_case("today") {
        return start_of(today()).ok_or(TIME_FORMS);
    }
    if text.eq_ignore_ascii_case("yesterday") {
        return today().pred_opt().and_then(start_of).ok_or(TIME_FORMS);
    }
    for omitted in ["", "Z", ":00Z", "T00:00:00Z"] {
        if let Ok(time) = chrono::DateTime::parse_from_rfc3339(&format!("{text}{omitted}")) {
            return Ok(time.into());
        }
    }
    let span = humantime::parse_duration(text.trim_end_matches("ago")).map_err(|_| TIME_FORMS)?;
    Ok(SystemTime::now().checked_sub(span).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH))
}

/// Where clocks go forward at midnight, the day begins with a later hour.
fn start_of(day: NaiveDate) -> Option<SystemTime> {
    let at = |hour| day.and_hms_opt(hour, 0, 0)?.and_local_timezone(Local).earliest();
    (0..24).find_map(at).map(SystemTime::from)
}

/// The glob for the names that hold `text` in either letter case, unless that is a glob itself.
pub fn part_of_name(text: &str) -> String {
    if is_glob(text) {
        return text.to_owned();
    }
    let either_case = |char: char| match char {
        'a'..='z' | 'A'..='Z' => {
            format!("[{}{}]", char.to_ascii_lowercase(), char.to_ascii_uppercase())
        }
        _ => char.to_string(),
    };
    format!("*{}*", String::from_iter(text.chars().map(either_case)))
}

impl Filter {
    /// Whether its `groups` take in a caller who is in these.
    pub fn admits_groups(&self, own: &[String]) -> bool {
        self.groups.as_ref().is_none_or(|wanted| wanted.iter().any(|group| own.contains(group)))
    }

    /// The ids that `since`, `until` and `before` allow. An id begins with its call's time.
    pub(crate) fn ids(&self) -> Range<String> {
        let first_at = |time| Ulid::from_parts((micros(time) / 1000).unsigned_abs(), 0).to_string();
        let start = self.since.map(first_at).unwrap_or_default();
        let end = self.until.map(first_at).into_iter().chain(self.before.clone()).min();
        start..end.unwrap_or_else(|| PAST_ALL_IDS.into())
    }

    /// The states as they are stored.
    pub(crate) fn state_names(&self) -> Vec<&'static str> {
        self.states.iter().map(|state| state.as_str()).collect()
    }
}

/// Whether a filter's `tool` is a glob rather than a name.
pub fn is_glob(tool: &str) -> bool {
    tool.contains(['*', '?', '['])
}
