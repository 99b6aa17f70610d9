//! The ledger as auditors and their tools get it.
//!
//! | Module | Job |
//! |---|---|
//! | [`line`], [`ocsf`] | An entry as a line of JSON, in our own form and in OCSF's |
//! | [`changes`] | Events that say how keys, principals, roles and the policy have changed |
//! | [`signing`] | The key, and how a line is signed with it |
//! | [`heads`], [`publishing`] | Signed heads, and their schedule |
//! | [`export`], [`verify`] | An export that can be verified with nothing but the public key |

pub mod changes;
pub mod export;
pub mod heads;
pub mod line;
pub mod ocsf;
pub mod publishing;
pub mod signing;
pub mod verify;

use std::time::SystemTime;

use toolgate_store::{EntryFilter, Filter, StreamEntry};

/// How the entries of the stream are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamFormat {
    JsonLines,
    Ocsf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Call,
    Event,
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("a call has no event name; leave out the kind or the event")]
    EventOfCall,
    #[error("an event has no state, code or group; leave out the kind or those")]
    CallFieldOfEvent,
}

impl StreamFormat {
    /// The entry's line, without a line break.
    pub fn line(self, entry: &StreamEntry) -> String {
        match self {
            Self::JsonLines => line::with_cursor(entry),
            Self::Ocsf => ocsf::line(entry),
        }
    }
}

/// The filter that a reader means. Whoever names events wants no calls, and whoever gives what only
/// calls have wants no events. Whoever does both gets both.
pub fn entry_filter(
    fields: Filter,
    kind: Option<EntryKind>,
    event_names: &[String],
) -> Result<EntryFilter, FilterError> {
    let has_call_fields =
        !fields.states.is_empty() || !fields.codes.is_empty() || fields.groups.is_some();
    let has_names = !event_names.is_empty();
    let (without_calls, without_events) = match kind {
        Some(EntryKind::Call) if has_names => return Err(FilterError::EventOfCall),
        Some(EntryKind::Event) if has_call_fields => return Err(FilterError::CallFieldOfEvent),
        Some(kind) => (kind == EntryKind::Event, kind == EntryKind::Call),
        None => (has_names && !has_call_fields, has_call_fields && !has_names),
    };
    let event_names = event_names.iter().map(|name| name.trim().to_ascii_lowercase()).collect();
    Ok(EntryFilter { fields, without_calls, without_events, event_names })
}

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}
