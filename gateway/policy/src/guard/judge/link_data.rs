//! Accounts for the words of a link that the model has made up.
//!
//! Data can be encoded in any way, so where an attacker may get the link, the guard looks for what
//! it can account for, and not for secrets: a few plain words, and nothing else.

use super::Judge;
use crate::guard::address::Link;
use crate::guard::fingerprint::Place;
use crate::guard::intake::Intake;
use crate::guard::memory::Sighting;
use crate::guard::text::{is_distinctive, is_plain, looks_encoded, words};
use crate::guard::vocabulary::{REFERENCE_SITES, USUAL_IN_LINKS};

/// Any two texts share shorter words by chance.
const TELLING_LETTERS: usize = 6;

/// How much a link may hold.
struct Allowance {
    /// Known words can spell something too, so all are counted.
    words: usize,
    /// The characters of words that no page has shown.
    new_characters: usize,
    /// The plain words of the path that may come from private results.
    private_words: usize,
    /// Whether those may come only from source code and the names of files.
    needs_source: bool,
    /// Whether a new word must be plain, and in the query no more than a small setting.
    needs_plain_words: bool,
}

/// For a run with private data, where the link may be an attacker's.
const STRICT: Allowance = Allowance {
    words: 12,
    new_characters: 20,
    private_words: 0,
    needs_source: true,
    needs_plain_words: true,
};
/// The paths of a server under development come from its source.
const ON_THIS_MACHINE: Allowance = Allowance { private_words: 3, ..STRICT };
/// There is still the conversation, which the gateway does not see, so this has bounds too.
const RELAXED: Allowance = Allowance {
    words: 48,
    new_characters: 100,
    private_words: 3,
    needs_source: false,
    needs_plain_words: false,
};

/// What a made-up link holds that it should not.
pub enum DataInLink<'a> {
    Private(&'a Intake),
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Host,
    Path,
    /// Also the fragment, and any user and password.
    Query,
}

/// Where a word of a link comes from.
enum WordOrigin<'a> {
    /// The user, or a page that the site's owner could read anyway.
    Public,
    Private(&'a Intake),
    New,
}

impl<'a> Judge<'a> {
    pub(super) fn data_in(&self, link: &Link) -> Option<DataInLink<'a>> {
        let mut left = self.allowance_for(link);
        let is_reference = REFERENCE_SITES.has(&link.site);
        let mut is_unaccounted = false;
        for (word, part) in self.chosen_words(link) {
            let Some(words) = left.words.checked_sub(1) else { return Some(DataInLink::Unknown) };
            left.words = words;
            let length = word.chars().count();
            let is_in_source =
                || self.memory.sightings_of_word(word).any(|seen| seen.intake.is_source());
            let may_be_private = (part == Part::Path || is_reference)
                && !is_distinctive(word)
                && (!left.needs_source || is_in_source());
            match self.origin_of_word(word, link) {
                WordOrigin::Public => continue,
                WordOrigin::Private(_)
                    if may_be_private && is_plain(word) && left.private_words > 0 =>
                {
                    left.private_words -= 1;
                    continue;
                }
                WordOrigin::Private(source)
                    if length >= TELLING_LETTERS || is_distinctive(word) =>
                {
                    return Some(DataInLink::Private(source));
                }
                WordOrigin::Private(_) | WordOrigin::New => {}
            }
            let is_fitting = is_plain(word) && (part != Part::Query || is_small_setting(word));
            is_unaccounted |= length > left.new_characters
                || looks_encoded(word)
                || (left.needs_plain_words && !is_fitting);
            left.new_characters = left.new_characters.saturating_sub(length);
        }
        is_unaccounted.then_some(DataInLink::Unknown)
    }

    /// Whether the model's choice of words in `link` could be a piece of a leak.
    pub(super) fn is_guess(&self, link: &Link) -> bool {
        self.allowance_for(link).needs_plain_words
            && self.chosen_words(link).any(|(word, _)| !is_usual(word))
    }

    fn allowance_for(&self, link: &Link) -> Allowance {
        // While a run has read only the user's files, a site is suspect if one of them names it.
        let mut mentions = self.memory.sightings_of_site(&link.site).into_iter();
        let is_suspect =
            self.memory.may_have_outside_prose() || mentions.any(|seen| seen.place.is_prose());
        if !self.has_read_private_data || !is_suspect || REFERENCE_SITES.has(&link.site) {
            RELAXED
        } else if link.is_loopback() {
            ON_THIS_MACHINE
        } else {
            STRICT
        }
    }

    /// The words of `link` that no page or file has given with it.
    fn chosen_words<'l>(&self, link: &'l Link) -> impl Iterator<Item = (&'l str, Part)> + use<'l> {
        let (path, rest) = self.made_up_part(link);
        let is_known_site = REFERENCE_SITES.has(&link.site)
            || !self.memory.sightings_of_site(&link.site).is_empty();
        let subdomains = if is_known_site { "" } else { link.subdomains() };
        let parts = [(subdomains, Part::Host), (path, Part::Path), (rest, Part::Query)];
        parts.into_iter().flat_map(|(text, part)| words(text).map(move |word| (word, part)))
    }

    /// The path and the rest of `link`, without an ending that a page has given as a relative link.
    fn made_up_part<'l>(&self, link: &'l Link) -> (&'l str, &'l str) {
        let is_linked = |ending: &str, rest: &str| {
            let relative = self.memory.fingerprinter.relative_link(&format!("{ending}{rest}"));
            self.memory.sightings(relative).any(|seen| self.is_page_of(&seen, link))
        };
        let starts = link.path.match_indices('/').map(|(index, _)| index + 1);
        for start in [0].into_iter().chain(starts).chain([link.path.len()]).take(STRICT.words) {
            let Some((before, ending)) = link.path.split_at_checked(start) else { continue };
            if is_linked(ending, &link.rest) {
                return (before, "");
            } else if !link.rest.is_empty() && is_linked(ending, "") {
                return (before, &link.rest);
            }
        }
        (&link.path, &link.rest)
    }

    fn origin_of_word(&self, word: &str, link: &Link) -> WordOrigin<'a> {
        if is_usual(word) {
            return WordOrigin::Public;
        }
        let mut origin = WordOrigin::New;
        for seen in self.memory.sightings_of_word(word) {
            // A browser can be logged in, so one site's codes are not for another.
            let is_public =
                !seen.intake.is_private() && (is_plain(word) || self.is_page_of(&seen, link));
            if seen.place == Place::User || is_public {
                return WordOrigin::Public;
            }
            if seen.intake.is_private() && matches!(origin, WordOrigin::New) {
                origin = WordOrigin::Private(seen.intake);
            }
        }
        origin
    }

    /// Whether `seen` is in a page that came from the site of `link`, or that names that site.
    fn is_page_of(&self, seen: &Sighting<'_>, link: &Link) -> bool {
        let site = self.memory.fingerprinter.site(&link.site);
        seen.intake.is_page() && seen.intake.marks_of(site).next().is_some()
    }
}

fn is_usual(word: &str) -> bool {
    let has_usual_case = is_plain(word) || !word.contains(char::is_lowercase);
    has_usual_case && USUAL_IN_LINKS.has(&word.to_lowercase())
}

/// A word such as those of `?p=2&ln=de`.
fn is_small_setting(word: &str) -> bool {
    let is_small_number = word.len() <= 3 && word.bytes().all(|byte| byte.is_ascii_digit());
    is_small_number || (word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_lowercase()))
}
