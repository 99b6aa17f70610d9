//! The policy file that `policy suggest` drafts, which is known by its first line.
//!
//! Its rules only deny, and count on the deployment's other rules for all else. Without those it
//! would allow what they refuse, so it is never tried alone.

use std::path::Path;

use super::folder;
use crate::document::{DocumentList, SourceDocument};

pub const SUGGESTION_FILE: &str = "least-privilege.toml";
pub const SUGGESTION_HEADING: &str = "# Drafted by `toolgate policy suggest`.";

pub fn is_suggestion(text: &str) -> bool {
    text.starts_with(SUGGESTION_HEADING)
}

fn is_suggested(document: &SourceDocument) -> bool {
    document.text.as_ref().is_ok_and(|text| is_suggestion(text))
}

pub(super) fn holds_only_suggestions(draft: &DocumentList) -> bool {
    !draft.documents.is_empty() && draft.documents.iter().all(is_suggested)
}

/// The files of the folder `policies`, with `draft` in place of any earlier suggestion.
pub(super) fn add_to(policies: &Path, mut draft: DocumentList) -> DocumentList {
    let mut all = folder::read_policies(policies);
    all.documents.retain(|document| !is_suggested(document));
    all.documents.append(&mut draft.documents);
    all.problems.append(&mut draft.problems);
    all
}
