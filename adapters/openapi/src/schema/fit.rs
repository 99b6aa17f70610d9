//! Chooses how much of an input schema is listed.
//!
//! It tries ever lower levels of detail until the schema is small enough. Prose is dropped before
//! structure, and the deep before the shallow. If a constraint was dropped, the whole schema is
//! kept as well, unlisted, to check arguments against.

use toolgate_wire::json::Tree;

use super::SchemaLibrary;
use super::render::{DetailLevel, Rendered, render};
use crate::description::texts_of;

/// What a listed schema is cut down to, while its arguments can keep their descriptions.
const TARGET_BYTES: usize = 24 << 10;
/// With the rest of a definition, this stays under 64,000 bytes.
const MAX_LISTED_BYTES: usize = 56_000;
/// As a string, with its quotes escaped, this stays under the 1 MiB of a definition.
const MAX_WHOLE_BYTES: usize = 640 << 10;

const fn detail(
    notes_depth: usize,
    text_bytes: [usize; 2],
    depth: Option<usize>,
    max_enum: usize,
) -> DetailLevel {
    DetailLevel { notes_depth, text_bytes, depth, max_enum }
}

const ALL: usize = usize::MAX;
/// Each level of detail, with the size at which it is accepted.
const LEVELS: [(DetailLevel, usize); 10] = [
    (detail(ALL, [1500, 500], None, ALL), TARGET_BYTES),
    (detail(2, [600, 160], None, ALL), TARGET_BYTES),
    (detail(1, [600, 0], None, ALL), TARGET_BYTES),
    (detail(1, [400, 0], Some(5), 60), TARGET_BYTES),
    (detail(1, [400, 0], Some(4), 60), TARGET_BYTES),
    (detail(1, [400, 0], Some(3), 60), TARGET_BYTES),
    (detail(1, [300, 0], Some(2), 30), TARGET_BYTES),
    (detail(1, [200, 0], Some(1), 30), TARGET_BYTES),
    (detail(1, [80, 0], Some(1), 10), MAX_LISTED_BYTES),
    (detail(0, [0, 0], Some(1), 0), MAX_LISTED_BYTES),
];

pub struct FittedSchema {
    pub listed: Tree,
    /// The schema with all its constraints, as JSON text, if `listed` admits more.
    pub whole: Option<String>,
    /// Warnings for the operator.
    pub notes: Vec<String>,
}

/// `relations` are further schemas that arguments must fit, and that cannot be listed. `allowance`
/// is the room that is left for the whole schemas of all tools.
///
/// Fails if a document that is needed cannot be read.
pub fn fit(
    library: &SchemaLibrary<'_, '_>,
    root: &Tree,
    relations: Vec<Tree>,
    allowance: &mut usize,
) -> Result<FittedSchema, String> {
    let fitting = LEVELS.iter().find_map(|(detail, max_bytes)| {
        let rendered = render(library, root, *detail, *max_bytes)?;
        (rendered.schema.compact().len() <= *max_bytes)
            .then_some((rendered, detail.depth.is_some()))
    });
    let (mut listed, is_relaxed) = fitting.unwrap_or_else(|| (names_only(root), true));
    let mut whole = None;
    let mut notes = Vec::new();
    if is_relaxed || !relations.is_empty() {
        let mut root = root.clone();
        if !relations.is_empty() {
            root.set("allOf", Tree::Array(relations));
        }
        let max_bytes = MAX_WHOLE_BYTES.min(*allowance);
        let rendered = render(library, &root, DetailLevel::CONSTRAINTS, max_bytes);
        let rendered = rendered.map(|rendered| (rendered.schema.compact(), rendered));
        let bytes = rendered.as_ref().map_or(max_bytes, |(json, _)| json.len());
        *allowance = allowance.saturating_sub(bytes);
        match rendered {
            Some((json, rendered)) if bytes <= max_bytes => {
                whole = Some(json);
                listed.dangling = rendered.dangling;
                listed.unreadable = rendered.unreadable;
            }
            _ => notes
                .push("its whole schema is too large, so only what is listed is checked".into()),
        }
    }
    notes.extend(
        listed.dangling.iter().take(3).map(|why| format!("{why}, so any value is taken there")),
    );
    match listed.unreadable {
        Some(why) => Err(why),
        None => Ok(FittedSchema { listed: listed.schema, whole, notes }),
    }
}

/// For thousands of arguments: as many names as fit, the required ones first.
fn names_only(root: &Tree) -> Rendered {
    let required = texts_of(root, "required");
    let all = crate::description::members_of(root, "properties").iter().map(|(name, _)| name);
    let (first, rest): (Vec<_>, Vec<_>) = all.partition(|name| required.contains(name));
    let mut room = MAX_LISTED_BYTES - 100;
    let fitting = first.into_iter().chain(rest).map_while(|name| {
        room = room.checked_sub(name.len() + 6)?;
        Some((name, Tree::EMPTY_OBJECT))
    });
    let mut schema = super::of_type("object");
    schema.set("properties", Tree::object(fitting));
    Rendered { schema, dangling: Default::default(), unreadable: None }
}
