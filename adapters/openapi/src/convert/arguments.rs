//! A tool's arguments, and the names that clients know them by.

use std::collections::HashSet;

use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::Tree;
use toolgate_wire::text::head;

use crate::plan::{Place, Slot};

/// Claude Code drops a tool that has a longer one.
const MAX_NAME_BYTES: usize = 64;

pub struct Argument {
    /// On the wire.
    pub name: String,
    pub slot: Slot,
    pub schema: Tree,
    pub is_required: bool,
}

impl Argument {
    /// Adds to the end of its description.
    pub fn remark(&mut self, words: &str) {
        let own = self.schema.get("description").and_then(Tree::as_str).unwrap_or_default();
        let stop =
            if own.ends_with(char::is_alphanumeric) && !words.starts_with('(') { "." } else { "" };
        self.schema.set("description", Tree::string(format!("{own}{stop} {words}").trim()));
    }
}

/// One for each argument. Their order in the description makes no difference.
pub fn names(arguments: &[Argument]) -> Vec<String> {
    let mut by_claim = Vec::from_iter(arguments.iter().enumerate());
    by_claim.sort_by_key(|(_, argument)| {
        (!is_safe(&argument.name), argument.slot.place, &argument.name)
    });
    // No name that is made up may be another argument's own.
    let own: HashSet<_> = arguments.iter().map(|argument| argument.name.as_str()).collect();
    let (mut taken, mut names) = (HashSet::new(), Vec::new());
    for (index, Argument { name, slot, .. }) in by_claim {
        let (stem, place) = (made_safe(name), label(slot.place));
        let is_free = |candidate: &String| {
            is_safe(candidate)
                && !taken.contains(candidate)
                && (candidate == name || !own.contains(&**candidate))
        };
        let unique = || {
            format!(
                "{}_{}",
                head(&stem, MAX_NAME_BYTES - 9),
                head(&sha256_hex(format!("{place} {name}").as_bytes()), 8)
            )
        };
        let chosen = [stem.clone(), format!("{place}_{stem}")]
            .into_iter()
            .find(is_free)
            .unwrap_or_else(unique);
        taken.insert(chosen.clone());
        names.push((index, chosen));
    }
    names.sort();
    names.into_iter().map(|(_, name)| name).collect()
}

fn is_safe_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-".contains(c)
}

fn is_safe(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_safe_char)
}

fn made_safe(name: &str) -> String {
    let spelt = [("<=", " lte"), (">=", " gte"), ("<", " lt"), (">", " gt"), ("!", " not")]
        .iter()
        .fold(name.to_owned(), |name, (sign, word)| name.replace(sign, word));
    Vec::from_iter(spelt.split(|c| !is_safe_char(c)).filter(|word| !word.is_empty())).join("_")
}

pub fn label(place: Place) -> &'static str {
    match place {
        Place::Path => "path",
        Place::Query | Place::Querystring => "query",
        Place::Header => "header",
        Place::Cookie => "cookie",
        Place::Body | Place::Field => "body",
    }
}
