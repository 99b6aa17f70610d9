//! Takes credentials out of what the gateway keeps or exports: the ledger, requests for approval,
//! traces and logs. No policy is needed for it, and it never touches what is sent or answered.
//!
//! A person decides on what is left, so a match must not be able to hide a command or an amount.
//! Each covers only the characters of a key, and a name such as `token` counts only if its value looks random.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use toolgate_policy::Detector;
use toolgate_wire::json::{as_str_lossy, quote, splice, strings};
use toolgate_wire::stand_in::REDACTED;

use crate::detectors;

const MIN_RANDOM_BYTES: usize = 16;
/// A token with such a word in its name is a place in a list, or names a request.
const HARMLESS_NAMES: [&str; 8] =
    ["page", "next", "continu", "cursor", "sync", "cancel", "progress", "idempoten"];

struct Patterns {
    /// Most texts have none of these words, and need no closer look.
    hint: Regex,
    credential: Regex,
    key_lines: Regex,
}

/// A test would fail on a pattern that does not compile.
static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let credential = r#"(?xi-u)
          :// [\w.%+-]* : (?<password>[\w.~%!*+=^-]+) @
        | \b(bearer|basic) \x20 (?<random>[\w.~+/=-]+)
        | (?<name>[\w-]{0,20}(token|secret|api[_-]?key|(access|secret|private)[_-]?key|authorization|credentials?))
            ["'\\]* (\x20*[=:]\x20*|\x20) ["'\\]* ((bearer|basic|token)\x20)? (?<named>[\w.~+/=-]+)
        | (pass(word|wd|phrase) (= ["'\\]* | ["'\\]* \x20*[=:]\x20* \\*["']) | --password\x20 ["'\\]*)
            (?<assigned>[\w.~+/=@%!\#^*-]+)"#;
    Some(Patterns {
        hint: Regex::new(
            r"(?i-u)pass|token|secret|key|authoriz|credential|bearer|basic|://[\w.%+-]*:|eyJ",
        )
        .ok()?,
        credential: Regex::new(credential).ok()?,
        key_lines: Regex::new(r"(?-u)[A-Za-z0-9+/=]{16,}((\r?\n|\\n)[A-Za-z0-9+/=]{16,})*").ok()?,
    })
});

/// Returns `None` for a text that holds no credential.
pub fn scrub_text(text: &str) -> Option<String> {
    let patterns = PATTERNS.as_ref()?;
    let mut found = detectors::find(Detector::ApiKeys, text);
    if patterns.hint.is_match(text) {
        found.extend(detectors::find(Detector::Jwts, text));
        for block in detectors::find(Detector::PrivateKeys, text) {
            let lines = patterns.key_lines.find_iter(text.get(block.clone())?);
            found.extend(lines.map(|hit| block.start + hit.start()..block.start + hit.end()));
        }
        found.extend(patterns.credential.captures_iter(text).filter_map(|hit| credential_in(&hit)));
    }
    found.sort_by_key(|range| range.start);
    splice(text, found.into_iter().filter_map(|range| Some((text.get(range)?, REDACTED))))
}

/// The same within each string of `json`, which stays valid.
pub fn scrub_json(json: &str) -> Option<String> {
    if !PATTERNS.as_ref()?.hint.is_match(json)
        && detectors::find(Detector::ApiKeys, json).is_empty()
    {
        return None;
    }
    let end_of = |token: &str| token.as_ptr().addr() - json.as_ptr().addr() + token.len();
    let mut edits = Vec::new();
    let mut previous = None;
    for token in strings(json) {
        let is_its_key = |key: &&str| {
            json.get(end_of(key)..end_of(token) - token.len()).is_some_and(|gap| gap.trim() == ":")
        };
        let key = previous.replace(token).filter(is_its_key).and_then(as_str_lossy);
        let Some(text) = as_str_lossy(token) else { continue };
        let scrubbed = match key {
            Some(key) if is_credential_member(&key, &text) => Some(REDACTED.to_owned()),
            _ => scrub_text(&text),
        };
        edits.extend(scrubbed.map(|text| (token, quote(&text))));
    }
    splice(json, edits)
}

fn credential_in(hit: &Captures<'_>) -> Option<Range<usize>> {
    if let Some(password) = hit.name("password").or(hit.name("assigned")) {
        return Some(password.range());
    }
    let name = hit.name("name").map(|name| name.as_str().to_ascii_lowercase()).unwrap_or_default();
    let value = hit.name("random").or(hit.name("named"))?;
    (looks_random(value.as_str()) && !is_harmless(&name)).then_some(value.range())
}

fn is_credential_member(key: &str, value: &str) -> bool {
    let name = key.to_ascii_lowercase().replace(['_', '-'], "");
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if ends_in(&["password", "passwd", "passphrase"]) {
        return !value.is_empty();
    }
    ends_in(&[
        "token",
        "secret",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "credential",
        "cookie",
    ]) && !is_harmless(&name)
        && !value.contains(char::is_whitespace)
        && looks_random(value)
}

fn is_harmless(name: &str) -> bool {
    HARMLESS_NAMES.iter().any(|word| name.contains(word))
}

/// Unlike the name of a vault's entry, a path, or a currency's address.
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
            r#"{\"client_secret\": \"§\"}"#,
            "-----BEGIN PRIVATE KEY-----\n§\nrm -rf x\n-----END PRIVATE KEY-----",
        ] {
            assert_eq!(scrub_text(&text.replace('§', RANDOM)), Some(text.replace('§', REDACTED)));
        }
        let json = r#"{"n":1.10,"login":{"password" : "§"},"accessToken":"§"}"#;
        assert_eq!(scrub_json(&json.replace('§', RANDOM)), Some(json.replace('§', REDACTED)));
    }

    #[test]
    fn what_an_approver_must_see_stays() {
        let json = format!(
            r#"{{"token":"USDC","secret":"production/database-2","page_token":"{RANDOM}","key":"{RANDOM}","all":["password","x"],
                "code":"password: string; token = read_token(); http://localhost:8080/@me","url":"/?nextToken={RANDOM}"}}"#
        );
        assert_eq!(scrub_json(&json), None);
    }
}
