//! Words the question to the user.
//!
//! Claude Code shows four lines of a message, and cuts each at the terminal's edge. So the message
//! has four, with what matters most at the start of each: the reason, the call with the
//! destinations in question, and the arguments. The last line holds all that is left, for clients
//! that wrap it. For a change to a file, the first changed lines come before the arguments.

use toolgate_output::scrub_text;
use toolgate_policy::guard::Concern;
use toolgate_wire::elicitation::{self, Reach};
use toolgate_wire::json::Object;
use toolgate_wire::text::{excerpt, head, printable};

use super::{OpenRequest, is_offered, shown_arguments};
use crate::call::{Call, Draft, sentence};
use crate::preview::UserPreview;

const LINES: usize = 4;
/// What is left of a terminal of 80 columns.
const COLUMNS: usize = 74;
const MAX_DESTINATION_BYTES: usize = 200;
/// What the last line holds of a diff.
const MAX_DIFF_BYTES: usize = 4000;
const LINE_BREAK: &str = " ⏎ ";

/// The params of the `elicitation/create` request.
pub(super) fn params(call: &Call<'_>, draft: &Draft, pending: &OpenRequest<'_>) -> String {
    let request = &pending.request;
    let concerns = &pending.authorized.assessment().concerns;
    let mut lines = wrapped(&capitalized(&sentence(printable(&request.reason))), 2);
    let asking = asking(&request.tool, concerns);
    let asking = draft.redact_words(call, &asking);
    lines.push(printable(&scrub_text(&asking).unwrap_or(asking)).into_owned());
    let room = LINES - lines.len();
    match &pending.preview {
        Some(preview) => add_change(&mut lines, preview, draft, concerns),
        None => lines.extend(wrapped(&arguments(draft, concerns, |_| true), room)),
    }

    let offered = Reach::ALL.into_iter().filter(|reach| is_offered(*reach, request.max_grant));
    let offered = Vec::from_iter(offered);
    let is_for_destinations =
        pending.authorized.decision().is_guard_asking && concerns.iter().any(Concern::is_portable);
    let explanation = match (offered.len(), is_for_destinations) {
        (1, _) => "This call only. Decline refuses it.",
        (_, false) if request.is_for_arguments() => {
            "→ for longer choices, which cover only these arguments."
        }
        (_, true) => "→ for longer choices, which cover only what is named.",
        (_, false) => "→ for longer choices, which cover any arguments.",
    };
    elicitation::params(&lines.join("\n"), &offered, explanation)
}

/// A list of recipients can hide the one that matters, so those in question are named apart.
fn asking(tool: &str, concerns: &[Concern]) -> String {
    let mut destinations = Vec::new();
    for destination in concerns.iter().filter_map(|concern| concern.destination.as_deref()) {
        let shown = head(destination, MAX_DESTINATION_BYTES);
        if !destinations.contains(&shown) {
            destinations.push(shown);
        }
    }
    match destinations.as_slice() {
        [] => format!("Allow {tool}?"),
        [one] => format!("Allow {tool} for {one}?"),
        many => format!("Allow {tool} for these {}: {}?", many.len(), many.join(", ")),
    }
}

/// Says which file changes and how much, after the question. Then come any further arguments, which
/// the diff must not push out of sight, the changed lines, and all the arguments as they are.
fn add_change(lines: &mut Vec<String>, change: &UserPreview, draft: &Draft, concerns: &[Concern]) {
    let UserPreview { edit, preview } = change;
    // Without the file, nobody can count the lines that go.
    let removed = if preview.is_compared() || !edit.replaces_all() {
        preview.removed.to_string()
    } else {
        "all".to_owned()
    };
    if let Some(asking) = lines.last_mut() {
        asking.push_str(&format!(" +{} -{removed} in ", preview.added));
        let room = COLUMNS.saturating_sub(asking.chars().count());
        asking.push_str(&shortened(&printable(&edit.path), room));
    }
    let others = arguments(draft, concerns, |name| edit.other_arguments.iter().any(|o| o == name));
    let mut rest = Vec::from_iter((!others.is_empty()).then_some(others));
    rest.extend(changed_lines(&preview.diff));
    let own_lines = rest.len().min(LINES - lines.len() - 1);
    lines.extend(rest.drain(..own_lines));
    let mut last = excerpt(&rest.join(LINE_BREAK), MAX_DIFF_BYTES).into_owned();
    let all = format!("Arguments: {}", arguments(draft, concerns, |_| true));
    for part in preview.notes.iter().chain([&all]) {
        last.extend([if last.is_empty() { "" } else { LINE_BREAK }, part]);
    }
    lines.push(last);
}

/// The lines that `diff` removes and adds. The first that it adds is among the first two, as there
/// may be room for no more, and what is written matters more than what goes.
fn changed_lines(diff: &str) -> Vec<String> {
    let changed = diff.lines().skip(2).filter(|line| line.starts_with(['-', '+']));
    let mut lines = Vec::from_iter(changed.map(|line| line.replace('\t', "  ")));
    if let Some(index) = lines.iter().position(|line| line.starts_with('+')).filter(|at| *at > 1) {
        let first_added = lines.remove(index);
        lines.insert(1, first_added);
    }
    lines
}

/// `path` in about `room` columns. Its middle goes, as its start and its name tell the most.
fn shortened(path: &str, room: usize) -> String {
    let room = room.max(COLUMNS / 4);
    let length = path.chars().count();
    if length <= room {
        return path.to_owned();
    }
    let start = path.chars().take(room / 3);
    let end = path.chars().skip(length - (room - room / 3 - 1));
    start.chain(['…']).chain(end).collect()
}

/// The `wanted` arguments as `name: JSON`. Those in question come first, and then the shortest.
fn arguments(draft: &Draft, concerns: &[Concern], wanted: impl Fn(&str) -> bool) -> String {
    let json = shown_arguments(draft);
    let Ok(object) = Object::parse(&json) else { return json };
    let mut members = Vec::from_iter(object.members().filter(|(name, _)| wanted(name)));
    members.sort_by_key(|(name, value)| {
        let rank = concerns.iter().position(|concern| concern.argument.as_deref() == Some(name));
        (rank.unwrap_or(usize::MAX), value.len())
    });
    let shown = members.iter().map(|(name, value)| {
        // A name that the caller has made up must not pass for more arguments.
        if name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            format!("{name}: {value}")
        } else {
            format!("{name:?}: {value}")
        }
    });
    Vec::from_iter(shown).join(", ")
}

/// `text` in at most `max_lines`. The last is as long as it must be.
fn wrapped(text: &str, max_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut rest = text;
    while lines.len() + 1 < max_lines && rest.len() > COLUMNS {
        let fitting = head(rest, COLUMNS);
        let space = fitting.rfind(' ').filter(|index| *index >= COLUMNS / 2);
        let Some((line, after)) = rest.split_at_checked(space.unwrap_or(fitting.len())) else {
            break;
        };
        lines.push(line.to_owned());
        rest = after.strip_prefix(' ').unwrap_or(after);
    }
    if !rest.is_empty() {
        lines.push(rest.to_owned());
    }
    lines
}

fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
