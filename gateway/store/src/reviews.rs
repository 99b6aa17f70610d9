//! The changes to definitions that a reviewer has been shown and has yet to approve.

use std::collections::BTreeMap;

use crate::Store;
use crate::error::Result;

/// For one namespace: the hash that each changed item had when it was shown.
pub type ShownChanges = BTreeMap<String, String>;

/// A change to what a reviewer has been shown of one namespace.
#[derive(Debug)]
pub struct ShownUpdate {
    pub namespace: String,
    pub shown: ShownChanges,
    /// Items that keep the hash that was shown before, if there is one.
    pub kept: Vec<String>,
    /// If not, a namespace of which anything has been shown is left as it is.
    pub may_replace: bool,
}

impl Store {
    /// The changes to a namespace's definitions that a reviewer was last shown.
    pub async fn shown(&self, namespace: &str) -> Result<ShownChanges> {
        self.backend().shown(namespace).await
    }

    /// Applies all of the updates, or none.
    pub async fn update_shown(&self, updates: Vec<ShownUpdate>) -> Result<()> {
        self.backend().update_shown(updates).await
    }
}

impl ShownUpdate {
    /// What takes the place of `earlier`, or `None` if that stays.
    pub(crate) fn apply(&self, earlier: ShownChanges) -> Option<ShownChanges> {
        if !self.may_replace && !earlier.is_empty() {
            return None;
        }
        let mut shown = self.shown.clone();
        shown.extend(earlier.into_iter().filter(|(item, _)| self.kept.contains(item)));
        Some(shown)
    }
}
