//! Makes a schema stand alone, with a given amount of detail.
//!
//! There are two passes. The [`Copier`] copies the schema and each library entry that it reaches,
//! leaving detail out and counting uses. The [`Linker`] then writes in place what is used once or
//! is small, and puts what is shared or circular under `$defs`.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, hash_map};

use toolgate_wire::json::Tree;

use super::keywords::ANNOTATIONS;
use super::{ABSENT, DANGLING, LibraryEntry, SchemaLibrary, UNREADABLE, index_of};
use crate::prose;

/// Up to this, repeating a schema is clearer than referring to it.
const SMALL_BYTES: usize = 200;
/// How deeply schemas are inlined. Past it they are referred to, as readers of JSON limit its
/// depth.
const MAX_NESTING: usize = 20;

/// How much of a schema is kept. Depths count properties: arguments are at 1, and their properties
/// at 2.
#[derive(Debug, Clone, Copy)]
pub struct DetailLevel {
    /// Descriptions, examples and the like are kept down to here.
    pub notes_depth: usize,
    /// The longest description of an argument, and the longest of anything below one.
    pub text_bytes: [usize; 2],
    /// Properties are kept down to here. With `None` no constraint is left out.
    pub depth: Option<usize>,
    /// A longer `enum` is left out, if `depth` is set.
    pub max_enum: usize,
}

impl DetailLevel {
    /// Every constraint, and no annotation.
    pub const CONSTRAINTS: Self =
        Self { notes_depth: 0, text_bytes: [0; 2], depth: None, max_enum: usize::MAX };
}

pub struct Rendered {
    pub schema: Tree,
    /// Why some references could not be followed. They admit anything.
    pub dangling: BTreeSet<String>,
    /// Why a document that the schema refers to cannot be read.
    pub unreadable: Option<String>,
}

/// `None` as soon as it is plain that the result would be well over `max_bytes`.
pub fn render(
    library: &SchemaLibrary<'_, '_>,
    root: &Tree,
    detail: DetailLevel,
    max_bytes: usize,
) -> Option<Rendered> {
    let mut copier = Copier {
        detail,
        room: max_bytes.saturating_add(max_bytes / 4),
        uses: HashMap::new(),
        waiting: BinaryHeap::new(),
        dangling: BTreeSet::new(),
        unreadable: None,
    };
    let mut schema = copier.copy(root, 0)?;
    let mut copies = HashMap::new();
    // The nearest first, so that each has the detail that its nearest use deserves.
    while let Some(Reverse((depth, index))) = copier.waiting.pop() {
        if let hash_map::Entry::Vacant(place) = copies.entry(index) {
            place.insert(copier.copy(&library.entries.get(index)?.schema, depth)?);
        }
    }
    let mut linker = Linker {
        entries: &library.entries,
        uses: copier.uses,
        copies,
        shared: Vec::new(),
        names: HashMap::new(),
    };
    linker.link(&mut schema, 0);
    let mut definitions = Vec::new();
    while let Some((name, index)) = linker.shared.get(definitions.len()).cloned() {
        let mut definition = linker.copies.get(&index).cloned().unwrap_or(Tree::EMPTY_OBJECT);
        linker.link(&mut definition, 1);
        definitions.push((name, definition));
    }
    if !definitions.is_empty() {
        schema.set("$defs", Tree::Object(definitions));
    }
    Some(Rendered { schema, dangling: copier.dangling, unreadable: copier.unreadable })
}

/// How a keyword holds its subschemas.
enum Holds {
    One,
    List,
    Named,
}

/// What a keyword holds, and how much deeper in a value that applies.
fn subschemas(keyword: &str) -> Option<(Holds, usize)> {
    Some(match keyword {
        "items" | "unevaluatedItems" | "contains" | "propertyNames" | "not" | "if" | "then"
        | "else" => (Holds::One, 0),
        "additionalProperties" | "unevaluatedProperties" => (Holds::One, 1),
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => (Holds::List, 0),
        "properties" | "patternProperties" => (Holds::Named, 1),
        "dependentSchemas" => (Holds::Named, 0),
        _ => return None,
    })
}

struct Copier {
    detail: DetailLevel,
    /// About how many more bytes may be copied.
    room: usize,
    /// How often each library entry is referred to.
    uses: HashMap<usize, usize>,
    /// The entries to be copied, as their depth and index, the shallowest first.
    waiting: BinaryHeap<Reverse<(usize, usize)>>,
    dangling: BTreeSet<String>,
    unreadable: Option<String>,
}

impl Copier {
    fn copy(&mut self, schema: &Tree, depth: usize) -> Option<Tree> {
        if !schema.is_object() {
            return Some(schema.clone());
        }
        if let Some(index) = index_of(schema) {
            *self.uses.entry(index).or_default() += 1;
            self.waiting.push(Reverse((depth, index)));
        }
        let mut copy = Vec::new();
        for (keyword, value) in schema.members() {
            let Some(keyword) = self.kept_as(keyword, value, depth) else { continue };
            let value = match subschemas(keyword) {
                Some((Holds::One, step)) => self.copy(value, depth + step)?,
                Some((Holds::List, step)) => Tree::Array(
                    value
                        .elements()
                        .iter()
                        .map(|branch| self.copy(branch, depth + step))
                        .collect::<Option<_>>()?,
                ),
                Some((Holds::Named, step)) => {
                    let present =
                        value.members().iter().filter(|(_, inner)| inner.get(ABSENT).is_none());
                    let named = present.map(|(name, inner)| {
                        self.room = self.room.checked_sub(name.len() + 6)?;
                        Some((name.clone(), self.copy(inner, depth + step)?))
                    });
                    Tree::Object(named.collect::<Option<_>>()?)
                }
                None => self.copy_data(keyword, value, depth)?,
            };
            self.room = self.room.checked_sub(keyword.len() + 4)?;
            if !copy.iter().any(|(known, _)| known == keyword) {
                copy.push((keyword.to_owned(), value));
            }
        }
        Some(Tree::Object(copy))
    }

    fn copy_data(&mut self, keyword: &str, value: &Tree, depth: usize) -> Option<Tree> {
        let [of_argument, further_down] = self.detail.text_bytes;
        let limit = if depth <= 1 { of_argument } else { further_down };
        let is_long =
            keyword == "description" && value.as_scalar().is_some_and(|json| json.len() > limit);
        let value = if is_long && let Some(text) = value.as_str() {
            Tree::string(&prose::shortened(&text, limit))
        } else {
            value.clone()
        };
        self.room = self
            .room
            .checked_sub(value.as_scalar().map_or_else(|| value.compact().len(), str::len))?;
        Some(value)
    }

    /// The keyword under which a value is kept, or `None` if it is left out.
    ///
    /// Leaving something out may only ever admit more. So where any constraint is, the keywords go
    /// too that would refuse a value for fitting a schema.
    fn kept_as<'k>(&mut self, keyword: &'k str, value: &Tree, depth: usize) -> Option<&'k str> {
        let is_kept = match (keyword, self.detail.depth) {
            (DANGLING, _) => {
                self.dangling.extend(value.as_str().map(String::from));
                false
            }
            (UNREADABLE, _) => {
                self.unreadable = self.unreadable.take().or(value.as_str().map(String::from));
                false
            }
            (ABSENT, _) => false,
            ("required", _) if value.elements().is_empty() => false,
            _ if ANNOTATIONS.contains(&keyword) => self.detail.notes_depth >= depth.max(1),
            (_, None) => true,
            ("oneOf", _) => return Some("anyOf"),
            (
                "not"
                | "if"
                | "then"
                | "else"
                | "maxContains"
                | "unevaluatedProperties"
                | "unevaluatedItems",
                _,
            ) => false,
            ("enum", _) => value.elements().len() <= self.detail.max_enum,
            (
                "properties" | "patternProperties" | "additionalProperties" | "required",
                Some(max),
            ) => depth < max,
            _ => true,
        };
        is_kept.then_some(keyword)
    }
}

struct Linker<'l> {
    entries: &'l [LibraryEntry],
    uses: HashMap<usize, usize>,
    copies: HashMap<usize, Tree>,
    /// The name and index of each entry under `$defs`. They are in the order of their first use,
    /// which unlike an index depends on no other tool.
    shared: Vec<(String, usize)>,
    /// How many of them have had each name.
    names: HashMap<String, usize>,
}

impl Linker<'_> {
    fn link(&mut self, schema: &mut Tree, nesting: usize) {
        if nesting < MAX_NESTING {
            for _ in 0..MAX_NESTING {
                match index_of(schema).and_then(|index| self.inlined(schema, index)) {
                    Some(inlined) => *schema = inlined,
                    None => break,
                }
            }
        }
        if let Some(index) = index_of(schema) {
            schema.set("$ref", Tree::string(&format!("#/$defs/{}", self.name(index))));
        }
        let Tree::Object(keywords) = schema else { return };
        for (keyword, value) in keywords {
            match (subschemas(keyword), value) {
                (Some((Holds::One, _)), inner) => self.link(inner, nesting + 1),
                (Some((Holds::Named, _)), Tree::Object(named)) => {
                    named.iter_mut().for_each(|(_, inner)| self.link(inner, nesting + 1));
                }
                (Some((Holds::List, _)), Tree::Array(branches)) => {
                    branches.iter_mut().for_each(|inner| self.link(inner, nesting + 1));
                    // Branches that have lost their detail are often the same.
                    if keyword == "anyOf" {
                        branches.dedup();
                    }
                }
                _ => {}
            }
        }
    }

    /// `schema` with what it refers to in place of the reference, where that is better and means
    /// the same.
    fn inlined(&mut self, schema: &Tree, index: usize) -> Option<Tree> {
        let own = schema.members().iter().filter(|(key, _)| key != "$ref");
        let copy = self.copies.get(&index)?;
        if own
            .clone()
            .any(|(key, value)| !ANNOTATIONS.contains(&&**key) && copy.get(key) != Some(value))
        {
            return None;
        }
        let mut inlined = match self.uses.get(&index) {
            Some(1) => self.copies.remove(&index)?,
            _ => is_small(copy, &mut SMALL_BYTES.clone()).then(|| copy.clone())?,
        };
        own.for_each(|(key, value)| inlined.set(key, value.clone()));
        Some(inlined)
    }

    fn name(&mut self, index: usize) -> String {
        if let Some((name, _)) = self.shared.iter().find(|(_, known)| *known == index) {
            return name.clone();
        }
        let stem = self.entries.get(index).map(|entry| entry.name.clone()).unwrap_or_default();
        let count = *self.names.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = if count == 1 { stem } else { format!("{stem}-{count}") };
        self.shared.push((name.clone(), index));
        name
    }
}

/// Whether `tree` fits in `room` and refers to nothing.
fn is_small(tree: &Tree, room: &mut usize) -> bool {
    let own = tree.as_scalar().map_or(0, str::len)
        + tree.members().iter().map(|(key, _)| key.len() + 4).sum::<usize>();
    let Some(left) = room.checked_sub(own + 1) else { return false };
    *room = left;
    tree.get("$ref").is_none()
        && tree
            .members()
            .iter()
            .map(|(_, inner)| inner)
            .chain(tree.elements())
            .all(|inner| is_small(inner, room))
}
