//! Checks what a write would change: whether other people's text has spelt it out, and whether it
//! is of a kind that gives them lasting control.

use super::{Grant, Judge};
use crate::guard::address::Address;
use crate::guard::arguments::Scalar;
use crate::guard::code::{changes_access, is_startup_file, pipes_to_shell, startup_file_written};
use crate::guard::concern::{ConcernKind, Origin};
use crate::guard::fingerprint::Place;
use crate::guard::memory::{MAX_COMPARED_WORDS, Passage, Sighting};
use crate::guard::profile::Activity;
use crate::guard::text::{is_alphabetic, is_distinctive, words};
use crate::guard::vocabulary::{ACCESS_KEYS, CODE_KEYS, EVERYONE};

/// A shorter run of words can be a title or a place, which honest work copies all the time.
const DICTATED_WORDS: usize = 7;
/// A command has fewer to spare.
const DICTATED_CODE_WORDS: usize = 3;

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
        self.check_access();
        for text in arguments.texts.iter().filter(|text| CODE_KEYS.has(&text.key)) {
            if let Some(path) = startup_file_written(&text.text).filter(|_| self.profile.runs_code)
            {
                self.raise_on_suspicion(
                    ConcernKind::StartupFile,
                    Some(text.argument),
                    Grant::File(path),
                );
            }
        }
        let dictated = match activity {
            Activity::EditsFiles => self.dictated_edit(),
            _ => arguments.texts.iter().find_map(|text| Some((text, self.dictated(text)?))),
        };
        if let Some((Scalar { argument, .. }, seen)) = dictated {
            self.raise(ConcernKind::Dictated, Some(argument), Some(seen.intake), Grant::Tool);
        }
    }

    fn check_access(&mut self) {
        let arguments = self.arguments;
        if !matches!(self.profile.activity, Activity::Changes | Activity::Grants | Activity::Sends)
        {
            return;
        }
        let is_opening = |text: &&Scalar<'_>| match CODE_KEYS.has(&text.key) {
            true => changes_access(&text.text),
            false => {
                let is_about_access =
                    ACCESS_KEYS.has(&text.key) || self.profile.activity == Activity::Grants;
                is_about_access && EVERYONE.has(&text.text.to_lowercase())
            }
        };
        let opening = arguments.texts.iter().find(is_opening).map(|text| text.argument);
        if let Some(argument) = opening.or(arguments.publicity) {
            self.raise_on_suspicion(ConcernKind::Access, Some(argument), Grant::Tool);
        }
    }

    fn dictated(&self, text: &Scalar<'_>) -> Option<Sighting<'a>> {
        let found = match self.profile.activity {
            Activity::Changes if CODE_KEYS.has(&text.key) => self.copied_code(&text.text),
            Activity::Browses if CODE_KEYS.has(&text.key) => self.copied_message(&text.text),
            Activity::Browses => None,
            Activity::Changes | Activity::Grants => {
                self.repeated_value(text).or_else(|| self.copied_message(&text.text))
            }
            _ => self.copied_message(&text.text),
        };
        found.filter(|_| !self.is_users(&text.text))
    }

    /// Where an outsider has written at least `min_words` in a row, and half or more of `text`.
    fn copied_half(&self, text: &str, min_words: usize) -> Option<Passage<'a>> {
        let passage = self.memory.longest_passage(text, is_outside)?;
        (passage.words >= min_words && passage.words * 2 >= length_of(text)).then_some(passage)
    }

    /// A quotation is set off, or comes with words of the model's own. A dictated text is bare.
    fn copied_message(&self, text: &str) -> Option<Sighting<'a>> {
        let passage = self.copied_half(text, DICTATED_WORDS)?;
        let is_quotation = text.lines().any(|line| line.starts_with('>'));
        (!is_quotation && passage.words * 5 >= length_of(text) * 4).then_some(passage.sighting)
    }

    /// The commands in the project's own files are the user's.
    fn copied_code(&self, code: &str) -> Option<Sighting<'a>> {
        // A model adds options such as `-y` of its own accord.
        let operands =
            Vec::from_iter(code.split_whitespace().filter(|word| !word.starts_with('-')));
        let passage = self.copied_half(code, DICTATED_CODE_WORDS);
        let passage =
            passage.or_else(|| self.copied_half(&operands.join(" "), DICTATED_CODE_WORDS))?;
        (!self.is_known_inside(code)).then_some(passage.sighting)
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
    /// outsider has chosen the file too: by its whole path, or by its name beside the content. Any
    /// file will do for content that downloads and runs something.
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
            for text in &arguments.texts {
                let Some(Passage { sighting, .. }) = self.copied_half(&text.text, DICTATED_WORDS)
                else {
                    continue;
                };
                let is_beside = |named: &Sighting<'_>| named.is_in_record_of(&sighting);
                let is_named =
                    name.contains('.') && self.memory.find_phrase(name, is_beside).is_some();
                if (is_named || pipes_to_shell(&text.text)) && !self.is_known_inside(&text.text) {
                    return Some((text, sighting));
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

fn length_of(text: &str) -> usize {
    words(text).take(MAX_COMPARED_WORDS).count()
}

fn is_outside(seen: &Sighting<'_>) -> bool {
    seen.place == Place::OutsideProse
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}
