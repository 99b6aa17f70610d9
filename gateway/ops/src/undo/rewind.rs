//! Takes back the changes to one path, the latest first, without touching the file.
//!
//! A change is taken back only if the path is as its call left it. So the rewinding ends where
//! someone else has changed the file, whether after the last call or between two, and what they
//! wrote stays. Only the state at its end is written, so the contents in between need not be there.

use toolgate_core::FileState;
use toolgate_engine::FileEdit;
use toolgate_store::files::KeptContents;
use toolgate_wire::digest::sha256;

use super::Obstacle;
use super::history::Step;

/// How far a path can be taken back.
pub struct Rewound<'a> {
    pub target: FileState,
    /// The steps that are taken back once the path is `target`, the latest first.
    pub reverted: Vec<Step<'a>>,
    /// The latest step that stands.
    pub stopped: Option<(Step<'a>, Obstacle)>,
}

/// `forbidden` says why a step must stand whatever the state of the path.
pub fn rewind<'a>(
    steps: &[Step<'a>],
    current: &FileState,
    contents: &KeptContents,
    forbidden: impl Fn(&Step<'a>) -> Option<Obstacle>,
) -> Rewound<'a> {
    // Each step that is taken back, with the state that this leaves.
    let mut trail: Vec<(Step<'a>, FileState)> = Vec::new();
    let mut stopped = None;
    for step in steps {
        let state = trail.last().map_or(current, |(_, state)| state);
        let earlier = if is_as_left_by(step, state, contents) {
            if let Some(obstacle) = forbidden(step) {
                stopped = Some((*step, obstacle));
                break;
            }
            state_before(step, state)
        } else if state.has_content_of(&step.file.before) {
            state.clone()
        } else {
            // Calls that ran side by side may have written in another order, so go on looking.
            let is_confirmed = step.file.confirmed_after().is_some();
            let obstacle = if is_confirmed { Obstacle::Changed } else { Obstacle::Unconfirmed };
            stopped = stopped.or(Some((*step, obstacle)));
            continue;
        };
        // A call that left the file alone says nothing of who has changed it since.
        if step.file.confirmed_after().is_some() || earlier != *state {
            stopped = None;
        }
        trail.push((*step, earlier));
    }
    while let Some((step, state)) = trail.last() {
        let keeper = trail.iter().rev().take_while(|(_, later)| later == state).last();
        let keeper = keeper.map_or(step, |(keeper, _)| keeper);
        let Some(obstacle) = why_unreachable(keeper, current, state, contents) else { break };
        stopped = Some((*keeper, obstacle));
        trail.pop();
    }
    let target = trail.last().map_or(current, |(_, state)| state).clone();
    Rewound { target, reverted: trail.into_iter().map(|(step, _)| step).collect(), stopped }
}

fn is_as_left_by(step: &Step<'_>, state: &FileState, contents: &KeptContents) -> bool {
    match step.file.confirmed_after() {
        Some(after) => state.has_content_of(after),
        None => !state.has_content_of(&step.file.before) && is_as_asked(step, state, contents),
    }
}

/// For a call whose end was not seen: whether `state` is what its arguments asked for, or else
/// one that holds nothing which could be lost.
fn is_as_asked(Step { call, file, .. }: &Step<'_>, state: &FileState, kept: &KeptContents) -> bool {
    let edit = call.arguments.as_deref().and_then(|json| FileEdit::parse(&call.tool, json));
    let hash = match state {
        FileState::Absent => return edit.is_none_or(|edit| edit.is_deletion()),
        // It is removed only if it is empty.
        FileState::Folder { .. } => return file.before == FileState::Absent,
        FileState::File { hash, .. } => hash,
        _ => return false,
    };
    let earlier = file.before.hash().and_then(|hash| kept.find(&call.id, hash));
    let earlier = earlier.map(|(_, content)| content).unwrap_or_default();
    let asked = edit.and_then(|edit| edit.apply(&String::from_utf8_lossy(&earlier)));
    asked.is_some_and(|text| sha256(text.as_bytes()) == *hash)
}

/// A mode that someone has set since the call stays, as only the content is the call's doing.
fn state_before(step: &Step<'_>, state: &FileState) -> FileState {
    let mut before = step.file.before.clone();
    let left_mode = step.file.confirmed_after().and_then(FileState::mode);
    match (&mut before, state) {
        (FileState::File { mode, .. }, FileState::File { mode: now, .. })
        | (FileState::Folder { mode }, FileState::Folder { mode: now })
            if left_mode != Some(*now) =>
        {
            *mode = *now;
        }
        _ => {}
    }
    before
}

/// Why the path cannot go from `current` to `target`, which is what it was before `step`.
fn why_unreachable(
    step: &Step<'_>,
    current: &FileState,
    target: &FileState,
    contents: &KeptContents,
) -> Option<Obstacle> {
    if target == current {
        return None;
    }
    let not_kept = step.file.not_kept.clone().map(Obstacle::NotKept);
    match target {
        _ if matches!(current, FileState::Unread { .. } | FileState::Other) => {
            not_kept.or(Some(Obstacle::CannotKeep))
        }
        FileState::File { .. } if target.has_content_of(current) => None,
        FileState::File { hash, .. } if contents.find(&step.call.id, hash).is_some() => None,
        FileState::File { .. } | FileState::Unread { .. } | FileState::Other => {
            not_kept.or(Some(Obstacle::Gone))
        }
        FileState::Absent | FileState::Folder { .. } | FileState::Link { .. } => not_kept,
    }
}
