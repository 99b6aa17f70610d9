//! The values that a server makes up as it starts: times, random names, ports and addresses.
//!
//! The look of a value does not show that it was made up: an account has a UUID too, and a phone
//! number looks like a Unix time. So a pinned value gives way to a live one only in a place, and
//! within bounds, where it would do no harm for an attacker to have chosen it.

use regex::Captures;

use super::align::Taken;
use super::times::{DATE, TIME_OF_DAY, UNIX_TIME, follows_the_clock};
use crate::pattern::Pattern;

/// The versions of UUID that are made from chance or from a clock.
static UUID: Pattern = Pattern::new(
    r"(^|[^0-9a-f])
      (?<value> [0-9a-f]{8}-?[0-9a-f]{4}-?[147][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12} )\b",
);
/// An entry of the system's temporary folder.
static TEMPORARY: Pattern = Pattern::new(
    r"(^|[^\w/.]|://) (/private)?
      ( (/var)?/tmp | /var/folders/[\w+]+/[\w+]+/T | \$\{toolgate:env\.TMPDIR\} ) /
      (?<value> \.?\w[\w.-]{3,}\w )",
);
/// A name as `tempfile` and `mktemp` make them, in any folder.
static TEMPORARY_NAME: Pattern =
    Pattern::new(r"/ (?<value> tmp\w{8} | tmp\.\w{10} | \.tmp\w{6} )\b");
static PORT: Pattern = Pattern::new(r"(localhost|127\.0\.0\.1|\[::1\]) : (?<value>\d{5})\b");
/// Systems choose ports from here up.
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
/// As in Python's `<object at 0x7f3a5c1d2e80>`.
static ADDRESS: Pattern = Pattern::new(r"\sat\s0x (?<value>[0-9a-fA-F]{6,16}) >");
static PROCESS_ID: Pattern =
    Pattern::new(r"\b(pid|PID|[Pp]rocess(\s(id|ID))?) [:=\s]{1,2} (?<value>\d+)");
/// Three or more names with commas between them, as a set is printed.
static LIST: Pattern =
    Pattern::new(r#"(?<value> (['"`]?[\w./+-]*\w['"`]?,\s){2,} ['"`]?[\w./+-]*\w['"`]? )"#);

// These see words in lower case, with spaces between those of a name.
static THROWAWAY: Pattern = Pattern::new(
    r"\b(request|session|correlation|idempotency|nonce|trace|run|boot|e\.g|for\sexample)\b",
);
static TIME: Pattern = Pattern::new(
    r"\b( time|date|datetime|(time)?stamp|ts|epoch|now|current(ly)?|today|since|until|after|before
          |start(ed)?|end|created|generated|at|as\sof|seed|file(name)?|path|dir|folder|output )\b",
);
static THE_PRESENT: Pattern =
    Pattern::new(r"\b(now|current(ly)?|today|time\sis|up\ssince|started|generated|as\sof)\b");
static REMOVAL: Pattern =
    Pattern::new(r"\b(delete|remove|purge|prune|drop|erase|wipe|truncate|clean|cleanup|revoke)\b");
static ORDER: Pattern = Pattern::new(
    r"(?i)\b( order(ed)?|sequence|first|then|priority|precedence|preference|respectively|steps
              |position(s|al)?|arg[sv]|tuple|columns|rank(ed)?|sorted|(a|de)scending )\b",
);

/// How many words before a value are taken to say what it is.
const WORDS_BEFORE: usize = 4;
/// How many characters two temporary names share if one program has made both.
const MIN_STEM: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The server acts on it.
    Default,
    /// A description or a title.
    Text,
    /// An example, or the server's own bookkeeping.
    Sample,
}

/// Where in a definition a string is.
pub struct Place<'a> {
    pub role: Role,
    pub parameter: &'a str,
    pub tool: &'a str,
    pub is_read: bool,
}

/// A pinned value, and the live one in the same position.
struct Pair<'a> {
    pinned: &'a Captures<'a>,
    live: &'a Captures<'a>,
    /// The name of the parameter and, in a text, the words just before the value.
    label: String,
}

/// `pinned`, with each value of `live` that may take the place of its own.
pub fn align(pinned: &str, live: &str, place: &Place<'_>, taken: Taken) -> String {
    let mut text = pinned.to_owned();
    let mut take = |pattern: &Pattern, may_vary: &dyn Fn(&Pair<'_>) -> bool| {
        if text != live {
            text = replace(&text, live, pattern, place, may_vary);
        }
    };
    let is_default = place.role == Role::Default;
    let is_harmless = place.is_read || place.role == Role::Sample;
    if taken != Taken::Times {
        take(&TEMPORARY, &|pair| are_made_alike(value(pair.pinned), value(pair.live)));
        take(&TEMPORARY_NAME, &|_| true);
        take(&UUID, &|pair| is_harmless || !is_default || THROWAWAY.is_match(&pair.label));
        take(&PORT, &|pair| is_ephemeral(pair.pinned) && is_ephemeral(pair.live));
        take(&ADDRESS, &|_| true);
        take(&PROCESS_ID, &|_| !is_default);
        if !is_default && (place.is_read || !ORDER.is_match(pinned)) {
            take(&LIST, &|pair| sorted_names(pair.pinned) == sorted_names(pair.live));
        }
    }
    if !(is_default && has_a_chosen_date(place)) {
        // A read's window may lie any way back, and a text may say how far its data goes.
        let is_plausible =
            |pair: &Pair<'_>| is_harmless || follows_the_clock(pair.pinned, pair.live);
        let only_informs = !is_default && !has_a_chosen_date(place);
        take(&DATE, &|pair| only_informs || is_plausible(pair));
        take(&UNIX_TIME, &|pair| {
            let is_a_time = TIME.is_match(&pair.label) || THROWAWAY.is_match(&pair.label);
            (is_harmless || is_a_time || value(pair.live).contains('.')) && is_plausible(pair)
        });
        take(&TIME_OF_DAY, &|pair| !is_default && THE_PRESENT.is_match(&pair.label));
    }
    text
}

/// Pairs the matches of `pattern` in the two texts by their order.
fn replace(
    pinned: &str,
    live: &str,
    pattern: &Pattern,
    place: &Place<'_>,
    may_vary: &dyn Fn(&Pair<'_>) -> bool,
) -> String {
    let mut text = String::new();
    let mut pinned_end = 0;
    let mut live_end = 0;
    for (old, new) in pattern.captures(pinned).zip(pattern.captures(live)) {
        let Some((old_value, new_value)) = old.name("value").zip(new.name("value")) else { break };
        let before = pinned.get(pinned_end..old_value.start()).unwrap_or_default();
        let live_before = live.get(live_end..new_value.start()).unwrap_or_default();
        let count = if place.role == Role::Default { 0 } else { WORDS_BEFORE };
        let mut label = Vec::from_iter(before.split_whitespace().rev().take(count));
        label.push(place.parameter);
        label.reverse();
        let pair = Pair { pinned: &old, live: &new, label: words(&label.join(" ")) };
        // In a text that was reworded, the value in this position can be of something else.
        let is_taken = last_word(before) == last_word(live_before) && may_vary(&pair);
        text.push_str(before);
        text.push_str(if is_taken { new_value } else { old_value }.as_str());
        pinned_end = old_value.end();
        live_end = new_value.end();
    }
    text + pinned.get(pinned_end..).unwrap_or_default()
}

fn value<'t>(found: &Captures<'t>) -> &'t str {
    found.name("value").map_or("", |value| value.as_str())
}

fn last_word(text: &str) -> Option<&str> {
    let mut words = text.split_whitespace().rev();
    words.find(|word| word.chars().all(char::is_alphabetic))
}

/// `requestId` and `request_id` as `request id`.
fn words(text: &str) -> String {
    let mut words = String::new();
    let mut previous = ' ';
    for c in text.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            words.push(' ');
        }
        words.push(if c == '_' { ' ' } else { c.to_ascii_lowercase() });
        previous = c;
    }
    words
}

/// Many services name their versions by date. And a limit to what is removed does the most harm
/// when it is moved to today.
fn has_a_chosen_date(place: &Place<'_>) -> bool {
    let names = words(&format!("{} {}", place.tool, place.parameter));
    words(place.parameter).contains("version") || (!place.is_read && REMOVAL.is_match(&names))
}

/// `shots-Xy12Ab` and `shots-9QwErT` are, and `reports` and `secrets` are not.
fn are_made_alike(one: &str, other: &str) -> bool {
    let is_random = |name: &str| name.contains(|c: char| c.is_ascii_digit() || c.is_uppercase());
    let stem = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let signs = [stem >= MIN_STEM, one.len() == other.len(), is_random(one) && is_random(other)];
    signs.into_iter().filter(|sign| *sign).count() >= 2
}

fn is_ephemeral(port: &Captures<'_>) -> bool {
    value(port).parse::<u16>().is_ok_and(|port| port >= FIRST_EPHEMERAL_PORT)
}

fn sorted_names<'t>(list: &Captures<'t>) -> Vec<&'t str> {
    let mut names = Vec::from_iter(value(list).split(',').map(str::trim));
    names.sort_unstable();
    names
}
