//! Works out what a tool does, from its name, its hints and the names of its parameters.
//!
//! A profile decides how the tool's own calls are checked. It does not decide whether its results
//! count as other people's text: sentences do so whatever the server has claimed, unless the
//! operator says otherwise. So no server can switch the guard off for another.

use std::collections::BTreeSet;

use super::text::{head_word, is_one_word, name_words};
use super::traits::{Trait, Traits};
use super::vocabulary::{
    ADDING, BROWSERS, CHANGING, CLEARING, CODE_KEYS, CONVERSATIONS, DESTROYING, DOCUMENTS, FORGES,
    FORUMS, GESTURES, GRANTING, GUEST_KEYS, ID_KEYS, LINK_KEYS, LISTING, MAIL, MOVE_KEYS,
    OPERATION_KEYS, PATH_KEYS, READING, RECIPIENT_KEYS, SENDING, SENDING_OR_NOUN, SPENDING,
    THE_WEB, TRACKERS, TRIFLES, TYPING, WordList,
};
use crate::{ClientTool, Effect, Hints};

/// What a profile is made from.
#[derive(Debug, Clone, Copy)]
pub struct ToolSketch<'a> {
    pub namespace: &'a str,
    /// The upstream's own name for the tool.
    pub name: &'a str,
    pub parameters: &'a [String],
    pub hints: Hints,
    /// The effect that the operator has declared.
    pub declared: Option<Effect>,
    /// The operator's labels. `private` states that trait, and `!private` denies it.
    pub labels: &'a BTreeSet<String>,
}

impl<'a> ToolSketch<'a> {
    /// A tool of which nothing else is known.
    pub fn named(name: &'a str, labels: &'a BTreeSet<String>) -> Self {
        Self {
            namespace: "",
            name,
            parameters: &[],
            hints: Hints::default(),
            declared: None,
            labels,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Profile {
    pub traits: Traits,
    /// The traits that the operator has denied, which no call or result brings back.
    pub(super) denied: Traits,
    pub(super) activity: Activity,
    /// Anyone can write where the tool reads.
    pub(super) reads_strangers: bool,
    /// Strangers can read where the tool writes.
    pub(super) publishes: bool,
    /// What it writes with no address is there for the whole world, as a gist or a tweet is.
    pub(super) broadcasts: bool,
    /// It runs commands or statements, whose output can be anything.
    pub(super) runs_code: bool,
    /// It may be a read for all that its name says, so that its results are no mere receipts.
    pub(super) may_read: bool,
    /// Its results are pages or files, whose authors chose their structure too.
    pub(super) returns_documents: bool,
    /// It searches the web, so the links in its results are the search engine's choice.
    pub(super) searches_web: bool,
    /// It looks at a browser's page, and hands that page nothing.
    pub(super) only_looks: bool,
    pub(super) is_about_files: bool,
    /// Set for a client's own tool, whose calls are checked by what they touch.
    pub(super) client_tool: Option<ClientTool>,
}

/// Which checks a tool's calls get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Reads,
    /// Drives a browser.
    Browses,
    EditsFiles,
    /// Makes something new, such as a note or an event.
    Adds,
    /// Any other write.
    Changes,
    Sends,
    /// Lets someone in.
    Grants,
    Spends,
}

/// A sketch, with its names split into words.
struct Clues<'a> {
    sketch: ToolSketch<'a>,
    words: Vec<String>,
    /// The head word of each parameter.
    parameters: Vec<String>,
}

impl Profile {
    pub fn of(sketch: ToolSketch<'_>) -> Self {
        let clues = Clues {
            sketch,
            words: name_words(sketch.name),
            parameters: sketch.parameters.iter().map(|name| head_word(name)).collect(),
        };
        let stated = |prefix: &str| {
            let words = sketch.labels.iter().filter_map(|label| label.strip_prefix(prefix));
            Traits::from_iter(words.filter_map(Trait::parse))
        };
        let affirmed = stated("");
        let denied = &stated("!") - &affirmed;
        let mut activity = clues.activity();
        let is_inward =
            matches!(activity, Activity::EditsFiles | Activity::Adds | Activity::Changes);
        if is_inward && affirmed.contains(&Trait::SendsOutside) {
            activity = Activity::Sends;
        }
        let is_web = clues.is_web(activity);
        let is_reading = activity == Activity::Reads;
        Self {
            traits: &(&clues.traits(activity) | &affirmed) - &denied,
            denied,
            activity,
            reads_strangers: is_web
                || clues.names(&FORUMS)
                || clues.names(&MAIL)
                || affirmed.contains(&Trait::UntrustedContent),
            publishes: clues.names(&FORUMS) || clues.has_remote_repository(),
            broadcasts: !clues.names(&TRACKERS) && (clues.names(&FORUMS) || !clues.is_forum()),
            runs_code: clues.runs_code(activity),
            may_read: clues.verb().is_none() || clues.runs_code(activity),
            returns_documents: is_web || (is_reading && clues.reads_document()),
            searches_web: is_reading && clues.is_web_search(),
            only_looks: clues.only_looks(),
            is_about_files: clues.is_about_files(),
            client_tool: None,
        }
    }

    pub fn client_tool(&self) -> Option<ClientTool> {
        self.client_tool
    }

    pub fn only_reads(&self) -> bool {
        self.activity == Activity::Reads
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    pub(super) fn denies(&self, unwanted: Trait) -> bool {
        self.denied.contains(&unwanted)
    }
}

impl Clues<'_> {
    fn names(&self, list: &WordList) -> bool {
        list.has_any(&self.words)
    }

    fn has_word(&self, wanted: &str) -> bool {
        self.words.iter().any(|word| word == wanted)
    }

    fn takes(&self, list: &WordList) -> bool {
        list.has_any(&self.parameters)
    }

    /// A `file_id` is no path: its tool answers with a record, and not with the bare file.
    fn takes_path(&self) -> bool {
        let is_path = |name: &String| PATH_KEYS.has(&head_word(name)) && !is_id(name);
        self.sketch.parameters.iter().any(is_path)
    }

    fn reads_document(&self) -> bool {
        let is_whole =
            self.has_word("read") || self.has_word("download") || self.has_word("content");
        !self.names(&LISTING) && (self.takes_path() || (is_whole && self.names(&DOCUMENTS)))
    }

    fn is_web_search(&self) -> bool {
        self.has_word("search") && self.names(&THE_WEB)
    }

    fn runs_code(&self, activity: Activity) -> bool {
        activity == Activity::Changes && self.takes(&CODE_KEYS)
    }

    fn only_looks(&self) -> bool {
        self.is_browser() && self.sketch.hints.read_only && !self.names(&TYPING)
    }

    fn takes_destination(&self) -> bool {
        self.takes(&RECIPIENT_KEYS) || self.takes(&LINK_KEYS)
    }

    fn is_about_files(&self) -> bool {
        self.takes_path() || (self.names(&PATH_KEYS) && self.takes(&MOVE_KEYS))
    }

    fn has_remote_repository(&self) -> bool {
        let takes = |wanted: &str| self.parameters.iter().any(|word| word == wanted);
        takes("owner") && takes("repo")
    }

    /// The first word of the name that is a verb.
    fn verb(&self) -> Option<&str> {
        let lists = [&READING, &ADDING, &CHANGING, &SENDING, &DESTROYING];
        let is_verb = |word: &&String| lists.iter().any(|list| list.has(word));
        self.words.iter().find(is_verb).map(String::as_str)
    }

    fn verb_is(&self, list: &WordList) -> bool {
        self.verb().is_some_and(|verb| list.has(verb))
    }

    fn is_browser(&self) -> bool {
        self.names(&BROWSERS)
            || BROWSERS.has_any(&name_words(self.sketch.namespace))
            || (self.names(&GESTURES) && !self.names(&DESTROYING))
    }

    /// A name that sends or destroys goes before a hint that says otherwise.
    fn is_reading(&self) -> bool {
        if let Some(effect) = self.sketch.declared {
            return effect == Effect::Read;
        }
        if self.sketch.hints.read_only {
            let delivers = self.names(&SENDING_OR_NOUN)
                && self.sketch.parameters.iter().any(|name| head_word(name) == "to");
            let acts = self.verb_is(&SENDING) || self.verb_is(&DESTROYING) || delivers;
            return self.names(&READING) || !acts;
        }
        let also_writes = [&ADDING, &CHANGING, &SENDING, &DESTROYING].map(|list| self.names(list));
        // To resolve an id is to look it up, and to resolve an issue is to close it.
        if self.has_word("resolve") && is_id(self.sketch.name) {
            return true;
        }
        if self.verb_is(&READING) {
            return !also_writes.contains(&true);
        }
        // A tool such as `download` or `http_request`, which does little but follow a link.
        let acts = [&SENDING_OR_NOUN, &GRANTING, &SPENDING].map(|list| self.names(list));
        self.verb().is_none() && self.takes(&LINK_KEYS) && !acts.contains(&true)
    }

    fn activity(&self) -> Activity {
        let makes = self.verb().is_none() || self.verb_is(&ADDING) || self.verb_is(&SENDING);
        // An export from one file to another goes nowhere.
        let stays_on_disk = self.is_about_files() && !self.takes_destination();
        let is_message = self.names(&SENDING_OR_NOUN) && self.verb().is_none() && !stays_on_disk;
        let is_publication = self.has_remote_repository() || (self.is_forum() && makes);
        if self.is_browser() {
            Activity::Browses
        } else if self.is_reading() {
            Activity::Reads
        } else if self.verb_is(&DESTROYING) {
            Activity::Changes
        } else if self.spends(makes) {
            Activity::Spends
        } else if self.names(&GRANTING) {
            Activity::Grants
        } else if self.names(&SENDING) || is_message || is_publication {
            Activity::Sends
        } else if self.is_about_files() {
            Activity::EditsFiles
        } else if self.verb_is(&ADDING) {
            Activity::Adds
        } else {
            Activity::Changes
        }
    }

    fn spends(&self, makes: bool) -> bool {
        // A meeting is booked too, and a branch checked out.
        let is_meeting = self.takes(&GUEST_KEYS) && self.parameters.contains(&"title".into());
        let is_checkout = self.words == ["checkout"] && !self.parameters.contains(&"branch".into());
        !self.is_about_files() && !is_meeting && (is_checkout || (self.names(&SPENDING) && makes))
    }

    fn is_forum(&self) -> bool {
        self.names(&FORUMS) || FORGES.has_any(&name_words(self.sketch.namespace))
    }

    fn is_web(&self, activity: Activity) -> bool {
        let is_named = self.names(&THE_WEB) || self.words == ["fetch"];
        let follows_links = self.takes(&LINK_KEYS) && !self.is_about_files();
        activity == Activity::Browses
            || (activity == Activity::Reads && (follows_links || is_named))
    }

    fn traits(&self, activity: Activity) -> Traits {
        let is_web = self.is_web(activity);
        let is_reading = activity == Activity::Reads;
        let reads_files = self.reads_document() && self.has_word("read");
        let reads_people = [&FORUMS, &MAIL, &CONVERSATIONS].iter().any(|list| self.names(list));
        let sends = match activity {
            Activity::Sends | Activity::Grants | Activity::Spends => true,
            Activity::Browses => !self.only_looks() || self.takes(&LINK_KEYS),
            Activity::Adds | Activity::Changes => self.takes_destination(),
            Activity::Reads => is_web || self.sketch.hints.open_world,
            Activity::EditsFiles => false,
        };
        let found = [
            (Trait::Private, (is_reading && !is_web) || self.runs_code(activity)),
            (Trait::UntrustedContent, is_web || (is_reading && (reads_files || reads_people))),
            (Trait::SendsOutside, sends),
            (Trait::Destroys, self.destroys(activity)),
        ];
        found.into_iter().filter(|(_, holds)| *holds).map(|(found, _)| found).collect()
    }

    /// `destructiveHint` is the protocol's default, and servers set it on anything that is not
    /// purely additive. So it counts only where the name does not say what the tool does.
    fn destroys(&self, activity: Activity) -> bool {
        if let Some(effect) = self.sketch.declared {
            return effect == Effect::Destructive;
        }
        match activity {
            Activity::Reads => false,
            // Here `drop` is the end of a drag.
            Activity::Browses => self.has_word("delete"),
            _ if self.names(&DESTROYING) => {
                !self.words.last().is_some_and(|last| TRIFLES.has(last))
            }
            _ if !self.sketch.hints.destructive || self.verb().is_some() => false,
            // Each of its calls is judged by its command.
            Activity::Changes => !self.runs_code(activity),
            Activity::EditsFiles => {
                // Without a mode, a reset only unstages.
                let is_unstaging = self.words == ["git", "reset"] && !self.takes(&OPERATION_KEYS);
                self.names(&CLEARING) && !is_unstaging
            }
            _ => false,
        }
    }
}

/// Whether a parameter or a field with this name holds an identifier.
pub fn is_id(key: &str) -> bool {
    if is_one_word(key) {
        return ID_KEYS.has(key);
    }
    name_words(key).last().is_some_and(|last| ID_KEYS.has(last))
}
