//! What the ledger has been told so far, which all processes share.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_store::AuthRecord;

use super::subjects::Subjects;

/// How long replicas may hold an earlier value before that counts as a change back.
const ROLLOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Recorded {
    pub subjects: Subjects,
    /// The values that have been replaced of late.
    replaced: Vec<Replaced>,
}

impl AuthRecord for Recorded {
    const KIND: &'static str = "recorded_settings";
    const IS_SECRET: bool = false;
}

#[derive(Debug, Serialize, Deserialize)]
struct Replaced {
    subject: String,
    /// `None` if the subject did not exist.
    value: Option<Value>,
    at: SystemTime,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub subject: String,
    pub from: Option<Value>,
    pub to: Option<Value>,
}

/// What one process has to compare with the record.
pub struct Sighting<'a> {
    /// The subjects to compare.
    pub names: BTreeSet<&'a String>,
    pub files: &'a Subjects,
    /// What the same files had when they were last compared.
    pub files_before: Option<&'a Subjects>,
    /// Other gateways are serving, so a rollout may be under way.
    pub has_peers: bool,
    pub now: SystemTime,
}

impl Recorded {
    pub fn new(subjects: Subjects) -> Self {
        Self { subjects, replaced: Vec::new() }
    }

    /// The changes that `sighting` shows, and whether any difference was put down to a rollout.
    pub fn compare(&self, sighting: &Sighting<'_>) -> (Vec<Change>, bool) {
        let mut changes = Vec::new();
        let mut is_behind = false;
        for &subject in &sighting.names {
            let from = self.subjects.get(subject);
            let to = sighting.files.get(subject);
            if from == to {
                continue;
            }
            // Files that had the recorded value are not behind, whatever they have now.
            let was_current = sighting.files_before.is_some_and(|own| own.get(subject) == from);
            let is_outdated = || {
                let mut recent = self.replaced.iter().filter(|old| old.is_recent(sighting.now));
                recent.any(|old| old.subject == *subject && old.value.as_ref() == to)
            };
            if !was_current && sighting.has_peers && is_outdated() {
                is_behind = true;
            } else {
                changes.push(Change {
                    subject: subject.clone(),
                    from: from.cloned(),
                    to: to.cloned(),
                });
            }
        }
        (changes, is_behind)
    }

    pub fn apply(&mut self, changes: &[Change], now: SystemTime) {
        self.replaced.retain(|old| old.is_recent(now));
        for Change { subject, from, to } in changes {
            self.replaced.push(Replaced { subject: subject.clone(), value: from.clone(), at: now });
            match to {
                Some(value) => self.subjects.insert(subject.clone(), value.clone()),
                None => self.subjects.remove(subject),
            };
        }
    }
}

impl Replaced {
    fn is_recent(&self, now: SystemTime) -> bool {
        // Another replica's clock may be ahead.
        now.duration_since(self.at).unwrap_or_else(|ahead| ahead.duration()) < ROLLOUT
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_earlier_value_is_a_change_once_no_rollout_can_explain_it() {
        let name = "role:ops".to_owned();
        let [old, new] =
            ["viewer", "admin"].map(|role| Subjects::from([(name.clone(), json!(role))]));
        let began = SystemTime::UNIX_EPOCH;
        let sighting = |files, files_before, has_peers, now| Sighting {
            names: BTreeSet::from([&name]),
            files,
            files_before,
            has_peers,
            now,
        };
        let mut recorded = Recorded::new(old.clone());
        let (changes, _) = recorded.compare(&sighting(&new, None, true, began));
        recorded.apply(&changes, began);
        let count = |sighting| recorded.compare(&sighting).0.len();
        assert_eq!(count(sighting(&new, Some(&old), true, began)), 0);
        assert_eq!(count(sighting(&old, None, true, began)), 0);
        assert_eq!(count(sighting(&old, Some(&old), true, began)), 0);
        assert_eq!(count(sighting(&old, Some(&new), true, began)), 1);
        assert_eq!(count(sighting(&old, None, false, began)), 1);
        assert_eq!(count(sighting(&old, None, true, began + ROLLOUT)), 1);
    }
}
