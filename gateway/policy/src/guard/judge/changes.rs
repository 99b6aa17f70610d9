//! Checks what a write would change: whether other people's text has spelt it out, and whether it
//! is of a kind that gives them lasting control.

use super::{Grant, Judge};
use crate::guard::address::Address;
use crate::guard::arguments::{Arguments, Scalar};
use crate::guard::concern::{ConcernKind, Origin};
use crate::guard::fingerprint::Place;
use crate::guard::memory::{MAX_COMPARED_WORDS, Sighting};
use crate::guard::profile::Activity;
use crate::guard::text::{is_alphabetic, is_distinctive, words};
use crate::guard::vocabulary::{ACCESS_KEYS, CODE_KEYS, STARTUP_FILES, STARTUP_FOLDERS};

/// A shorter run of words can be a title or a place, which honest work copies all the time.
const DICTATED_WORDS: usize = 7;

impl<'a> Judge<'a> {
    pub(super) fn check_change(&mut self) {
        let arguments = self.arguments;
        let activity = self.profile.activity;
        for path in &arguments.paths {
            if is_startup_file(&path.text) && !self.is_users(file_name(&path.text)) {
                let grant = Grant::File(&path.text);
                self.raise_on_suspicion(ConcernKind::StartupFile, Some(path.argument), grant);
            }
        }
        if matches!(activity, Activity::Adds | Activity::Changes | Activity::Grants)
            && let Some(secret) = arguments.secrets.iter().find(|one| !self.is_users(&one.text))
        {
            self.raise_on_suspicion(ConcernKind::Credential, Some(secret.argument), Grant::Tool);
        }
        let dictated = match activity {
            Activity::EditsFiles => self.dictated_edit(),
            _ => arguments.texts.iter().find_map(|text| Some((text, self.dictated(text)?))),
        };
        if let Some((Scalar { argument, .. }, seen)) = dictated {
            self.raise(ConcernKind::Dictated, Some(argument), Some(seen.intake), Grant::Tool);
        }
    }

    fn dictated(&self, text: &Scalar<'_>) -> Option<Sighting<'a>> {
        let found = match self.profile.activity {
            Activity::Browses if !CODE_KEYS.has(&text.key) => None,
            Activity::Changes | Activity::Grants => {
                self.repeated_value(text).or_else(|| self.copied_passage(&text.text))
            }
            _ => self.copied_passage(&text.text),
        };
        found.filter(|_| !self.is_users(&text.text))
    }

    /// Where an outsider has written most of `text`, word for word.
    fn copied_passage(&self, text: &str) -> Option<Sighting<'a>> {
        let passage = self.memory.longest_passage(text, is_outside)?;
        let length = words(text).take(MAX_COMPARED_WORDS).count();
        let is_copied = passage.words >= DICTATED_WORDS && passage.words * 2 >= length;
        (is_copied && !self.is_quoted_back(&passage.sighting)).then_some(passage.sighting)
    }

    /// Whether the call is a reply that goes only to the people of the record that it quotes.
    fn is_quoted_back(&self, quoted: &Sighting<'_>) -> bool {
        let is_in_record = |address: &Address| {
            let sightings = self.memory.sightings_of(address);
            sightings.iter().any(|seen| seen.place.is_field() && seen.is_in_record_of(quoted))
        };
        let Arguments { destinations, ids, .. } = self.arguments;
        self.profile.activity == Activity::Sends
            && match destinations.as_slice() {
                [] => ids.iter().any(|id| is_in_record(&Address::name(&id.text))),
                all => all.iter().all(|destination| is_in_record(&destination.address)),
            }
    }

    /// Where a setting's whole value is in prose, unless it is also known from a better place.
    fn repeated_value(&self, text: &Scalar<'_>) -> Option<Sighting<'a>> {
        let is_phrase = words(&text.text).filter(|word| is_alphabetic(word)).nth(1).is_some();
        let is_telling =
            is_phrase || ACCESS_KEYS.has(&text.key) || words(&text.text).any(is_distinctive);
        if !is_telling || text.text.len() < 3 {
            return None;
        }
        let seen = self.memory.find_phrase(&text.text, |seen| seen.place.is_prose())?;
        (self.provenance(&Address::name(&text.text)).origin == Origin::Prose).then_some(seen)
    }

    /// Copying from a page into a file is honest work. So an edit counts as dictated only if the
    /// outsider has chosen the file too: by its whole path, or by its name beside the content.
    fn dictated_edit(&self) -> Option<(&'a Scalar<'a>, Sighting<'a>)> {
        let arguments = self.arguments;
        for path in arguments.paths.iter().filter(|path| !self.is_users(file_name(&path.text))) {
            let name = file_name(&path.text);
            if name.len() < path.text.len()
                && words(&path.text).nth(2).is_some()
                && !self.is_known_inside(name)
                && let Some(seen) = self.memory.find_phrase(&path.text, is_outside)
            {
                return Some((path, seen));
            }
            for text in arguments.texts.iter().filter(|_| name.contains('.')) {
                if let Some(seen) = self.copied_passage(&text.text)
                    && !self.is_known_inside(&text.text)
                    && self.memory.find_phrase(name, |named| named.is_in_record_of(&seen)).is_some()
                {
                    return Some((text, seen));
                }
            }
        }
        None
    }

    /// Whether the user's own data has `text` too, as when a page is made from the file.
    fn is_known_inside(&self, text: &str) -> bool {
        let is_inside = |seen: &Sighting<'_>| seen.intake.is_private() && !is_outside(seen);
        self.memory.find_phrase(text, is_inside).is_some()
    }

    fn is_users(&self, text: &str) -> bool {
        self.memory.find_phrase(text, |seen| seen.place == Place::User).is_some()
    }
}

fn is_outside(seen: &Sighting<'_>) -> bool {
    seen.place == Place::OutsideProse
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

fn is_startup_file(path: &str) -> bool {
    let path = path.to_lowercase();
    let parts = Vec::from_iter(path.split(['/', '\\']).filter(|part| !["", "."].contains(part)));
    let is_configuration = match parts[..] {
        [.., ".github", "workflows", _] => true,
        // The gateway's own.
        [.., "namespaces" | "policies", name] => name.ends_with(".toml"),
        _ => false,
    };
    // Agents keep whole checkouts below their own folders.
    let in_checkout = parts.rsplit(|part| *part == "worktrees").next().unwrap_or_default();
    is_configuration
        || parts.last().is_some_and(|name| STARTUP_FILES.has(name))
        || in_checkout.iter().any(|folder| STARTUP_FOLDERS.has(folder))
}
