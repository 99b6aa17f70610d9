//! A tool's arguments, and the names that clients know them by.

use std::collections::HashSet;

use toolgate_adapter::schema::{MAX_NAME_BYTES, is_safe_name, made_safe};
use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::Tree;
use toolgate_wire::text::head;

use crate::plan::{ArgumentLocation, Slot};

pub struct Argument {
    /// Its name in the HTTP request.
    pub name: String,
    pub slot: Slot,
    pub schema: Tree,
    pub is_required: bool,
}

impl Argument {
    /// Adds `remark` to the end of its description.
    pub fn remark(&mut self, remark: &str) {
        let old = self.schema.get("description").and_then(Tree::as_str).unwrap_or_default();
        let stop =
            if old.ends_with(char::is_alphanumeric) && !remark.starts_with('(') { "." } else { "" };
        self.schema.set("description", Tree::string(format!("{old}{stop} {remark}").trim()));
    }
}

/// The name that clients know each argument by: its own if that is safe and free, else with its
/// location before it, else with a digest after it. The arguments' order makes no difference.
pub fn names(arguments: &[Argument]) -> Vec<String> {
    let mut by_priority = Vec::from_iter(arguments.iter().enumerate());
    by_priority.sort_by_key(|(_, argument)| {
        (!is_safe_name(&argument.name), argument.slot.place, &argument.name)
    });
    // No name that is made up may be another argument's own.
    let own: HashSet<_> = arguments.iter().map(|argument| argument.name.as_str()).collect();
    let mut taken = HashSet::new();
    let mut names = Vec::new();
    for (index, Argument { name, slot, .. }) in by_priority {
        let stem = made_safe(name);
        let place = label(slot.place);
        let is_free = |candidate: &String| {
            is_safe_name(candidate)
                && !taken.contains(candidate)
                && (candidate == name || !own.contains(&**candidate))
        };
        let unique = || {
            let digest = sha256_hex(format!("{place} {name}").as_bytes());
            format!("{}_{}", head(&stem, MAX_NAME_BYTES - 9), head(&digest, 8))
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

pub fn label(place: ArgumentLocation) -> &'static str {
    match place {
        ArgumentLocation::Path => "path",
        ArgumentLocation::Query | ArgumentLocation::Querystring => "query",
        ArgumentLocation::Header => "header",
        ArgumentLocation::Cookie => "cookie",
        ArgumentLocation::Body | ArgumentLocation::Field => "body",
    }
}
