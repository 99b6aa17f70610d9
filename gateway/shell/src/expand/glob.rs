//! Matches a pattern against the files that are there.

use std::path::Path;

use crate::FileSystem;
use crate::limits::{Budget, MAX_WORDS};
use crate::pattern::Pattern;

/// What listing a folder is charged, beside its names.
const LISTING_BYTES: usize = 4096;

pub struct Globber<'a> {
    pub files: &'a dyn FileSystem,
    pub budget: &'a Budget,
    /// `shopt -s dotglob`
    pub matches_hidden: bool,
}

impl Globber<'_> {
    /// The matches as the shell would spell them. `None` if they cannot be known, or are too many.
    pub fn matches(&self, folder: &Path, pattern: &str) -> Option<Vec<String>> {
        let mut paths = vec![String::new()];
        let mut has_matched = false;
        for (index, part) in pattern.split('/').enumerate() {
            // How deep `**` goes depends on the shell and its options.
            if part == "**" {
                return None;
            }
            if index > 0 {
                paths.iter_mut().for_each(|path| path.push('/'));
            }
            self.budget.spend(paths.len() * pattern.len());
            if !self.budget.has_room() {
                return None;
            }
            let has_wildcard = Pattern::with_wildcards(part).is_some();
            if has_wildcard || (has_matched && !["", ".", ".."].contains(&part)) {
                paths = self.children(folder, &paths, part)?;
                has_matched = true;
                continue;
            }
            if has_matched {
                paths.retain(|path| self.files.is_folder(&folder.join(path)) != Some(false));
            }
            paths.iter_mut().for_each(|path| path.push_str(&part.replace('\\', "")));
        }
        has_matched.then_some(paths)
    }

    fn children(&self, folder: &Path, parents: &[String], part: &str) -> Option<Vec<String>> {
        let pattern = Pattern::new(part)?;
        let mut children = Vec::new();
        for parent in parents {
            let mut names = self.files.names_in(&folder.join(parent))?;
            let name_bytes: usize = names.iter().map(String::len).sum();
            self.budget.spend(LISTING_BYTES + name_bytes * part.len().div_ceil(8));
            if !self.budget.has_room() {
                return None;
            }
            names.retain(|name| match self.matches_hidden {
                true => pattern.matches(name),
                false => pattern.matches_file(name),
            });
            names.sort();
            children.extend(names.iter().map(|name| format!("{parent}{name}")));
            if children.len() > MAX_WORDS {
                return None;
            }
        }
        Some(children)
    }
}
