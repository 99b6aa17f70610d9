//! What a run remembers of one result, or of the user's words.

use foldhash::HashSet;
use serde_json::Value;

use super::arguments::Arguments;
use super::concern::Source;
use super::fingerprint::{Fingerprint, Fingerprinter, Mark, Place};
use super::marks::Marks;
use super::places::places_of;
use super::profile::{Activity, Profile};
use super::results::{ShownValue, ShownValues, SplitResult};
use super::text::{PROSE_WORDS, is_alphabetic, is_prose, words};
use super::traits::{Trait, Traits};
use super::vocabulary::SOURCE_EXTENSIONS;

/// A write answers with a sentence of the server's own. It takes more to count as someone's text.
const RECEIPT_WORDS: usize = 16;

const IS_PRIVATE: u8 = 1;
const HAS_PROSE: u8 = 2;
const IS_PAGE: u8 = 4;
const IS_CUT: u8 = 8;
const IS_WRITE: u8 = 16;
const HAS_OUTSIDE_PROSE: u8 = 32;
const IS_SOURCE: u8 = 64;

/// A call, and the result that its caller got.
pub struct Exchange<'a> {
    pub call: &'a str,
    /// The tool's canonical name.
    pub tool: &'a str,
    pub profile: &'a Profile,
    pub arguments: &'a Value,
    /// A result of any MCP method.
    pub result: Value,
    /// The run had taken in nobody else's text, so the arguments are as the user wanted them.
    pub is_unsteered: bool,
    /// See [`Assessment::is_guess`](super::Assessment::is_guess).
    pub is_guess: bool,
}

#[derive(Debug, Clone)]
pub struct Intake {
    pub call: String,
    /// Empty for the user's words.
    pub tool: String,
    flags: u8,
    /// Sorted.
    marks: Vec<Mark>,
}

impl Intake {
    pub fn of_user_words(text: &str, fingerprinter: Fingerprinter) -> Self {
        let mut marks = Marks::new(fingerprinter);
        marks.add_addresses(text, Place::User, 0);
        marks.add_words(text, Place::User, 0);
        Self::from_marks("", "", 0, marks)
    }

    pub fn of(exchange: Exchange<'_>, fingerprinter: Fingerprinter) -> Self {
        let Exchange { call, tool, profile, result, is_unsteered, .. } = exchange;
        let arguments = Arguments::sort(exchange.arguments, profile);
        let is_read = matches!(profile.activity, Activity::Reads | Activity::Browses);
        let mut links = arguments.links().peekable();
        let is_page = is_read
            && match links.peek() {
                Some(_) => links.any(|link| link.is_http),
                None => profile.returns_documents && profile.reads_strangers,
            };

        let mut marks = Marks::new(fingerprinter);
        marks.add_arguments(&arguments, is_unsteered, is_page);
        if is_read {
            marks.add_scopes(&arguments);
        }
        if exchange.is_guess {
            marks.add_guesses(&arguments);
        }
        let result = SplitResult::of(result);
        let ShownValues { values: shown, has_media, .. } = ShownValues::of(&result);
        let placed = Vec::from_iter(shown.iter().zip(places_of(&shown, profile, is_page)));
        // Addresses come first, as they matter most if the result is too large to keep.
        for (value, place) in &placed {
            marks.add_whole_value(value, *place, profile);
        }
        for (value, place) in &placed {
            marks.add_words(&value.text, *place, value.record);
        }

        let may_read = is_read || profile.may_read;
        let threshold = if may_read { PROSE_WORDS } else { RECEIPT_WORDS };
        let has_prose = profile.has(Trait::UntrustedContent)
            || is_page
            || has_media
            || (may_read && marks.has_address_in_prose)
            || new_words(&placed, exchange.arguments, threshold) >= threshold;
        let is_private = profile.has(Trait::Private) || (!is_page && (is_read || has_prose));
        let flags = [
            (IS_PRIVATE, is_private && !profile.denies(Trait::Private)),
            (HAS_PROSE, has_prose && !profile.denies(Trait::UntrustedContent)),
            (IS_PAGE, is_page),
            (IS_WRITE, !is_read),
            (IS_SOURCE, is_source(profile, &arguments)),
            (
                HAS_OUTSIDE_PROSE,
                has_prose && placed.iter().any(|(_, place)| *place == Place::OutsideProse),
            ),
        ];
        let flags = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum();
        Self::from_marks(call, tool, flags, marks)
    }

    fn from_marks(call: &str, tool: &str, flags: u8, marks: Marks) -> Self {
        let flags = if marks.is_cut { flags | IS_CUT } else { flags };
        Self { call: call.to_owned(), tool: tool.to_owned(), flags, marks: marks.into_sorted() }
    }

    /// The traits that its run has from now on.
    pub fn traits(&self) -> Traits {
        let found = [(Trait::Private, IS_PRIVATE), (Trait::UntrustedContent, HAS_PROSE)];
        found.into_iter().filter(|(_, flag)| self.is(*flag)).map(|(found, _)| found).collect()
    }

    /// A byte of flags, and then eight bytes for each mark, with the lowest first.
    pub fn to_bytes(&self) -> Vec<u8> {
        let marks = self.marks.iter().flat_map(|mark| mark.0.to_le_bytes());
        [self.flags].into_iter().chain(marks).collect()
    }

    /// `None` if `bytes` are not as [`to_bytes`](Self::to_bytes) gives them.
    pub fn from_bytes(call: String, tool: String, bytes: &[u8]) -> Option<Self> {
        let (flags, marks) = bytes.split_first()?;
        let (marks, remainder) = marks.as_chunks();
        let marks = Vec::from_iter(marks.iter().map(|mark| Mark(u64::from_le_bytes(*mark))));
        (remainder.is_empty() && marks.is_sorted()).then_some(Self {
            call,
            tool,
            flags: *flags,
            marks,
        })
    }

    pub(super) fn marks_of(&self, fingerprint: Fingerprint) -> impl Iterator<Item = Mark> {
        let first = self.marks.partition_point(|mark| mark.fingerprint() < fingerprint);
        let from_first = self.marks.iter().skip(first).copied();
        from_first.take_while(move |mark| mark.fingerprint() == fingerprint)
    }

    pub(super) fn namespace(&self) -> &str {
        namespace_of(&self.tool)
    }

    pub(super) fn source(&self) -> Source {
        let is_page = self.is_page();
        Source { call: self.call.clone(), tool: self.tool.clone(), is_page, step: None }
    }

    pub(super) fn is_private(&self) -> bool {
        self.is(IS_PRIVATE)
    }

    pub(super) fn has_prose(&self) -> bool {
        self.is(HAS_PROSE)
    }

    pub(super) fn has_outside_prose(&self) -> bool {
        self.is(HAS_OUTSIDE_PROSE)
    }

    pub(super) fn is_page(&self) -> bool {
        self.is(IS_PAGE)
    }

    /// Whether it is source code, or about files without being the contents of one.
    pub(super) fn is_source(&self) -> bool {
        self.is(IS_SOURCE)
    }

    pub(super) fn is_cut(&self) -> bool {
        self.is(IS_CUT)
    }

    pub(super) fn is_write(&self) -> bool {
        self.is(IS_WRITE)
    }

    fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

pub fn namespace_of(tool: &str) -> &str {
    tool.split("__").next().unwrap_or_default()
}

fn is_source(profile: &Profile, arguments: &Arguments<'_>) -> bool {
    let is_code =
        |path: &str| path.rsplit_once('.').is_some_and(|(_, end)| SOURCE_EXTENSIONS.has(end));
    let mut paths = arguments.paths.iter();
    profile.is_about_files
        && (!profile.has(Trait::UntrustedContent) || paths.all(|path| is_code(&path.text)))
}

/// How many words of the result's prose do not just repeat the call, counted up to `enough`.
fn new_words(placed: &[(&ShownValue<'_>, Place)], arguments: &Value, enough: usize) -> usize {
    let prose = placed.iter().filter(|(value, place)| place.is_prose() && is_prose(&value.text));
    let mut prose = prose.peekable();
    if prose.peek().is_none() {
        return 0;
    }
    let arguments = arguments.to_string().replace("\\n", " ");
    let given = HashSet::<&str>::from_iter(words(&arguments));
    let all = prose.flat_map(|(value, _)| words(&value.text));
    all.filter(|word| is_alphabetic(word) && !given.contains(word)).take(enough).count()
}
