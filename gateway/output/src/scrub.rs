//! Takes credentials out of what the gateway keeps or exports: the ledger, requests for approval,
//! traces and logs. No policy is needed for it, and it never touches what is sent or answered.
//!
//! An approver decides on what is left, so a match must not be able to hide a command or an amount.
//! Each match covers only the characters of a key, and a name such as `token` counts only if its
//! value looks random.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use toolgate_policy::Detector;
use toolgate_wire::json::{as_str_lossy, quote, splice, strings};
use toolgate_wire::stand_in::REDACTED;

use crate::detectors;

const MIN_RANDOM_BYTES: usize = 16;
/// A token with such a word in its name is a pagination cursor or a request's id, not a credential.
const HARMLESS_NAMES: [&str; 9] =
    ["page", "next", "continu", "cursor", "sync", "cancel", "progress", "idempoten", "public"];
/// How the name of a member, an option or a header ends if its value is a credential.
const CREDENTIAL_ENDINGS: [&str; 12] = [
    "token",
    "secret",
    "secretvalue",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "credential",
    "authorization",
    "auth",
    "pwd",
    "pass",
];

const HINT: &str = concat!(
    r"(?i-u)pass|pwd|token|secret|key|auth|cookie|credential|bearer|basic",
    r"|-u |--user|://[\w.%+-]*:|eyJ|\\u00[2-7]",
);
/// A URL's password, the value of `Bearer`, `Basic` or curl's `--user`, or a value after a name.
const CREDENTIAL: &str = r#"(?xi-u)
      :// [\w.%+-]* : (?<password>[\w.~%!*+=^-][\w.~%!*+=^$-]*) @
    | (\b(bearer|basic) \x20 | \x20(-u|--user)\x20 ["'\\]* [\w.@+-]+:) (?<random>[\w.~+/=-]+)
    | (?<name>[\w-]{0,20}(token|secret(_key_base)?|api[_-]?key|(access|secret|private)[_-]?key
                |(?-i:_KEY)|[?&]key|authorization|credentials?|pass(word|wd|phrase)|;pwd))
        ["'\\]* (\x20*[=:]\x20*|\x20) ["'\\]* ((bearer|basic|token)\x20)? (?<named>[\w.~+/=-]+)"#;
const PASSWORD: &str = r#"(?xi-u)
    (pass(word|wd|phrase) (= ["'\\]* | ["'\\]* \x20*[=:]\x20* \\*["']) | --password\x20 ["'\\]*)
    (?<password>[\w.~+/=@%!\#^*-][\w.~+/=@%!\#^*$-]*)"#;
const KEY_LINES: &str = r"(?-u)[A-Za-z0-9+/=]{16,}((\r?\n|\\n)[A-Za-z0-9+/=]{16,})*";

struct CredentialPatterns {
    /// Most texts have none of these words, and need no closer look.
    hint: Regex,
    credential: Regex,
    /// A password need not look random.
    password: Regex,
    /// The Base64 lines of a private key.
    key_lines: Regex,
}

/// A test would fail on a pattern that does not compile.
static PATTERNS: LazyLock<Option<CredentialPatterns>> = LazyLock::new(|| {
    Some(CredentialPatterns {
        hint: Regex::new(HINT).ok()?,
        credential: Regex::new(CREDENTIAL).ok()?,
        password: Regex::new(PASSWORD).ok()?,
        key_lines: Regex::new(KEY_LINES).ok()?,
    })
});

/// `text` with a stand-in for each credential, or `None` if it holds none.
pub fn scrub_text(text: &str) -> Option<String> {
    let patterns = PATTERNS.as_ref()?;
    let mut found = detectors::find(Detector::ApiKeys, text);
    if patterns.hint.is_match(text) {
        found.extend(detectors::find(Detector::Jwts, text));
        for block in detectors::find(Detector::PrivateKeys, text) {
            let lines = patterns.key_lines.find_iter(text.get(block.clone())?);
            found.extend(lines.map(|hit| block.start + hit.start()..block.start + hit.end()));
        }
        for pattern in [&patterns.credential, &patterns.password] {
            found.extend(pattern.captures_iter(text).filter_map(|hit| credential_in(&hit)));
        }
    }
    found.sort_by_key(|range| (range.start, Reverse(range.end)));
    splice(text, found.into_iter().filter_map(|range| Some((text.get(range)?, REDACTED))))
}

/// Like [`scrub_text`], within each string of `json`, which stays valid.
pub fn scrub_json(json: &str) -> Option<String> {
    if !PATTERNS.as_ref()?.hint.is_match(json)
        && detectors::find(Detector::ApiKeys, json).is_empty()
    {
        return None;
    }
    let mut edits = Vec::new();
    let mut names = NameTracker::default();
    let mut previous_end = 0;
    for token in strings(json) {
        let start = token.as_ptr().addr() - json.as_ptr().addr();
        let gap = json.get(previous_end..start).unwrap_or_default();
        previous_end = start + token.len();
        let Some(text) = as_str_lossy(token) else { continue };
        let scrubbed = match names.name_of_next(gap) {
            Some(name) if is_credential_member(name, &text) => Some(REDACTED.to_owned()),
            _ => scrub_text(&text),
        };
        edits.extend(scrubbed.map(|text| (token, quote(&text))));
        names.previous = text;
    }
    splice(json, edits)
}

/// Follows the strings of a JSON text, to tell the name that each is the value of.
#[derive(Default)]
struct NameTracker<'a> {
    previous: Cow<'a, str>,
    before_previous: Cow<'a, str>,
    /// The key of the list that the latest string is in.
    list: Option<String>,
}

impl NameTracker<'_> {
    /// `gap` is the text between the latest string and the next.
    fn name_of_next(&mut self, gap: &str) -> Option<&str> {
        let punctuation = gap.replace(char::is_whitespace, "");
        let earlier = std::mem::take(&mut self.before_previous);
        self.before_previous = std::mem::take(&mut self.previous);
        match punctuation.as_str() {
            ":[" => self.list = Some(self.before_previous.to_string()),
            "," => {}
            _ => self.list = None,
        }
        match punctuation.as_str() {
            // `{"name": "X-Api-Key", "value": …}`
            ":" if self.before_previous == "value" => self.before_previous = earlier,
            ":" => {}
            // `["--token", …]`
            "," if self.list.is_some() && self.before_previous.starts_with("--") => {}
            _ => return self.list.as_deref(),
        }
        Some(&self.before_previous)
    }
}

fn credential_in(hit: &Captures<'_>) -> Option<Range<usize>> {
    if let Some(password) = hit.name("password") {
        return Some(password.range());
    }
    let name = hit.name("name").map(|name| name.as_str().to_ascii_lowercase()).unwrap_or_default();
    let value = hit.name("random").or(hit.name("named"))?;
    (looks_random(value.as_str()) && !is_harmless(&name)).then_some(value.range())
}

fn is_credential_member(key: &str, value: &str) -> bool {
    let name = key.to_ascii_lowercase().replace(['_', '-'], "");
    let name = if name.ends_with("ss") { &name } else { name.trim_end_matches('s') };
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if ends_in(&["password", "passwd", "passphrase"]) {
        return !value.is_empty();
    }
    let is_one_value = !value.contains(char::is_whitespace) && !value.starts_with('/');
    let is_named = ends_in(&["cookie"]) || (ends_in(&CREDENTIAL_ENDINGS) && is_one_value);
    is_named && !is_harmless(name) && looks_random(value)
}

fn is_harmless(name: &str) -> bool {
    HARMLESS_NAMES.iter().any(|word| name.contains(word))
}

/// Whether `value` looks generated, unlike the name of a vault's entry, a path, or a
/// cryptocurrency address.
fn looks_random(value: &str) -> bool {
    let is_mixed = |part: &str| {
        let has = |class: fn(&u8) -> bool| part.as_bytes().iter().any(class);
        part.len() >= MIN_RANDOM_BYTES / 2
            && (has(u8::is_ascii_digit)
                || (has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase)))
    };
    value.len() >= MIN_RANDOM_BYTES
        && !value.starts_with("0x")
        && value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "f3A9c1D07be24E58a6b1";

    #[test]
    fn credentials_go_and_the_text_around_them_stays() {
        for text in [
            "psql postgres://app:§@db/shop",
            "curl -H 'Authorization: Bearer §' x",
            "export GITEA_TOKEN=§; make",
            "x?api_key=§&y=1",
            "run --token § now",
            "PGPASSWORD=§ psql",
            "password: '§'",
            "password: §",
            "STRIPE_KEY=§ SECRET_KEY_BASE=§",
            "curl -u me:§ 'x?key=§'",
            "Uid=sa;Pwd=§;",
            r#"{\"client_secret\": \"§\"}"#,
            "-----BEGIN PRIVATE KEY-----\n§\nrm -rf x\n-----END PRIVATE KEY-----",
        ] {
            assert_eq!(scrub_text(&text.replace('§', RANDOM)), Some(text.replace('§', REDACTED)));
        }
        for json in [
            r#"{"n":1.10,"login":{"password" : "§"},"accessToken":"§"}"#,
            concat!(
                r#"{"Authorization":"§","credentials":"§","auth":"§","#,
                r#""pwd":"§","pass":"§","secret_value":"§"}"#,
            ),
            concat!(
                r#"{"api_keys":["§", "§"],"then":["a1b2c3d4e5f6a7b8c9d0"],"#,
                r#""argv":["run","--token","§"]}"#,
            ),
            r#"[{"name":"X-Api-Key","value":"§"},{"name":"id","value":"a1b2c3d4e5f6a7b8c9d0"}]"#,
        ] {
            assert_eq!(scrub_json(&json.replace('§', RANDOM)), Some(json.replace('§', REDACTED)));
        }
        let whole = Some(format!(r#"{{"cookie":"{REDACTED}"}}"#));
        assert_eq!(scrub_json(&format!(r#"{{"cookie":"a=1; sid={RANDOM}"}}"#)), whole);
        assert_eq!(scrub_text("password='pa$word'"), Some(format!("password='{REDACTED}'")));
        assert!(scrub_json(&format!(r#"["\u0067hp_{RANDOM}{RANDOM}"]"#)).is_some());
    }

    #[test]
    fn what_an_approver_must_see_stays() {
        let json = format!(
            r#"{{"token":"USDC","secret":"production/database-2","page_token":"{RANDOM}",
                "key":"{RANDOM}","all":["password","x"],
                "code":"password: string; token = read_token(); http://localhost:8080/@me",
                "url":"/?nextToken={RANDOM}"}}"#
        );
        assert_eq!(scrub_json(&json), None);
    }
}
