//! The credentials in the gateway's own configuration, and their removal from text.
//!
//! A strong secret is removed wherever it occurs. A [weak] one is removed only where it stands as a
//! credential.

mod names;
mod weak;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
use toolgate_wire::stand_in::REDACTED;
use toolgate_wire::text::percent_encode;
use toolgate_wire::{escapes, json};

pub use names::{is_credential_name, is_plainly_credential_name, mask_line, url_password};

/// Stands for a credential in a definition. Pins are hashed with it, so it is part of the lock's
/// format.
pub const MASK: &str = "[redacted]";

const MIN_BYTES: usize = 6;
/// The Base64 of a shorter secret could occur by chance, in an image for one.
const MIN_BYTES_FOR_BASE64: usize = 12;
const MAX_FORMER: usize = 1000;

/// Clones share one set, so that logs and running upstreams learn of what a reload adds.
#[derive(Clone, Default)]
pub struct Secrets(Arc<ArcSwapOption<Known>>);

#[derive(Clone, PartialEq)]
struct Secret {
    text: String,
    /// It is removed everywhere, whatever it looks like.
    is_forced: bool,
}

struct Known {
    secrets: Vec<Secret>,
    /// Finds every spelling of every secret.
    matcher: AhoCorasick,
    /// By the index of the matcher's pattern.
    is_weak: Vec<bool>,
}

/// One removal of secrets from a text.
struct Removal<'a> {
    known: &'a Known,
    mark: &'static str,
    spares_words: bool,
    count: usize,
}

impl Secrets {
    pub fn new(values: Vec<String>) -> Self {
        Self::of(values, false)
    }

    /// For the words of the one server that has just issued or been sent these values. Even a weak
    /// one can be nothing but an echo there.
    pub fn everywhere(values: Vec<String>) -> Self {
        Self::of(values, true)
    }

    fn of(values: Vec<String>, is_forced: bool) -> Self {
        let secrets = values.into_iter().map(|text| Secret { text, is_forced }).collect();
        Self(Arc::new(ArcSwapOption::from_pointee(Known::compile(secrets))))
    }

    /// Adds `newer`'s. The old ones stay, as running calls may still echo them.
    pub fn absorb(&self, newer: &Self) {
        self.absorb_keeping(newer, MAX_FORMER);
    }

    pub fn absorb_keeping(&self, newer: &Self, max_former: usize) {
        let of = |secrets: &Self| {
            secrets.0.load().as_ref().map(|known| known.secrets.clone()).unwrap_or_default()
        };
        let mut secrets = of(newer);
        let older: Vec<_> =
            of(self).into_iter().filter(|old| !secrets.contains(old)).take(max_former).collect();
        secrets.extend(older);
        self.0.store(Known::compile(secrets).map(Arc::new));
    }

    pub fn is_empty(&self) -> bool {
        self.0.load().is_none()
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.load();
        let Some(known) = known.as_deref() else { return text.into() };
        Removal::new(known, REDACTED).in_text("", text).map_or(text.into(), Cow::Owned)
    }

    /// Redacts inside the strings of `json`, whatever escapes they use. All else is untouched.
    pub fn redact_json(&self, json: String) -> String {
        self.redact_json_counting(json, &mut 0)
    }

    pub fn redact_json_counting(&self, json: String, count: &mut usize) -> String {
        let known = self.0.load();
        let Some(known) = known.as_deref() else { return json };
        let mut removal = Removal::new(known, REDACTED);
        let redacted = removal.in_json(&json);
        *count += removal.count;
        redacted.unwrap_or(json)
    }

    /// The same for a definition, with [`MASK`].
    pub fn mask_definition(&self, json: String) -> String {
        let known = self.0.load();
        known.as_deref().and_then(|known| Removal::new(known, MASK).in_json(&json)).unwrap_or(json)
    }

    /// A definition with even weak secrets masked everywhere, as a lock may have it pinned.
    pub fn mask_every_occurrence(&self, json: &str) -> Option<String> {
        let known = self.0.load();
        Removal { spares_words: false, ..Removal::new(known.as_deref()?, MASK) }.in_json(json)
    }
}

impl Known {
    fn compile(secrets: Vec<Secret>) -> Option<Self> {
        let mut patterns = Vec::new();
        for Secret { text, is_forced } in &secrets {
            // A multi-line key may be printed a line at a time.
            let parts = text.lines().chain([text.as_str()]).map(str::trim);
            for part in parts.filter(|part| is_distinctive(part)) {
                let is_weak = !is_forced && weak::is_weak(part);
                patterns.extend(spellings(part, is_weak).into_iter().map(|one| (one, is_weak)));
            }
        }
        // Of two that are equal the strong one sorts first, and stays.
        patterns.sort();
        patterns.dedup_by(|later, first| later.0 == first.0);
        if patterns.is_empty() {
            return None;
        }
        let (patterns, is_weak): (Vec<_>, Vec<_>) = patterns.into_iter().unzip();
        // Building fails only past two billion states, far beyond what the files may hold.
        let matcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns).ok()?;
        Some(Self { secrets, matcher, is_weak })
    }
}

impl<'a> Removal<'a> {
    fn new(known: &'a Known, mark: &'static str) -> Self {
        Self { known, mark, spares_words: true, count: 0 }
    }

    /// `context` is what stands before `text`, such as the key of a JSON string.
    fn in_text(&mut self, context: &str, text: &str) -> Option<String> {
        let found = escapes::find_all(text, |text| {
            let hits = self.known.matcher.find_iter(text).filter(|hit| {
                let is_weak = self.known.is_weak.get(hit.pattern().as_usize()) == Some(&true);
                !(is_weak && self.spares_words) || is_presented(context, text, hit.range())
            });
            // Pins are hashed with their masks, so a definition is masked without this exception.
            let hits = hits.filter(|hit| self.mark == MASK || !names_signer(text, hit.range()));
            hits.map(|hit| hit.range()).collect()
        });
        self.count += found.len();
        json::splice(text, found.into_iter().map(|hit| (hit, self.mark)))
    }

    fn in_json(&mut self, json: &str) -> Option<String> {
        if !self.known.matcher.is_match(json) && !json.contains("\\u") && !json.contains("\\/") {
            return None;
        }
        json::replace_strings(json, |token| {
            let Some(string) = json::as_str(token) else {
                // A lone surrogate: the string cannot be decoded, so it goes whole.
                return self.in_text("", token).map(|_| json::quote(self.mark));
            };
            let past_quote = token.as_ptr().addr() - json.as_ptr().addr() + 1;
            let redacted = self.in_text(json.get(..past_quote).unwrap_or_default(), &string)?;
            drop(string);
            Some(json::quote(&redacted))
        })
    }
}

/// Whether the weak secret at `hit` stands as a credential.
fn is_presented(context: &str, text: &str, hit: Range<usize>) -> bool {
    let part = |range| text.get(range).unwrap_or_default();
    let own = tail(part(0..hit.start), weak::CONTEXT_BYTES);
    let before = [tail(context, weak::CONTEXT_BYTES - own.len()), own].concat();
    // The text may itself be JSON, in which a line break is an escape.
    let before = before.replace("\\n", "\n");
    weak::stands_as_credential(&before, part(hit.clone()), part(hit.end..text.len()))
}

/// Whether `hit` is an access key's id where a presigned link names its signer. The id is
/// configured like a secret and is none, and the link is useless without it.
fn names_signer(text: &str, hit: Range<usize>) -> bool {
    let before = text.get(..hit.start).unwrap_or_default();
    let id = text.get(hit).unwrap_or_default();
    // Secret keys are longer: 40 characters at AWS and 64 at Cloudflare, whose ids have 32.
    let is_id = (16..=32).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric());
    is_id && ["X-Amz-Credential=", "AWSAccessKeyId="].iter().any(|name| before.ends_with(name))
}

/// At most the last `bytes`, cut between characters.
fn tail(text: &str, bytes: usize) -> &str {
    (text.len().saturating_sub(bytes)..=text.len())
        .find_map(|start| text.get(start..))
        .unwrap_or_default()
}

/// As it is, escaped as JSON, and escaped once more where a result's text is itself JSON. A strong
/// secret is also known in a URL and in Base64.
fn spellings(secret: &str, is_weak: bool) -> Vec<String> {
    let mut all = vec![secret.to_owned(), escaped(secret), escaped(&escaped(secret))];
    if !is_weak {
        all.push(percent_encode(secret));
    }
    if !is_weak && secret.len() >= MIN_BYTES_FOR_BASE64 {
        all.extend(escapes::base64_forms(secret));
    }
    all
}

/// Short values and small numbers, such as `MAX_TOKENS=100000`, would match ordinary text.
fn is_distinctive(value: &str) -> bool {
    value.len() >= MIN_BYTES && (value.len() > 9 || value.parse::<u32>().is_err())
}

fn escaped(text: &str) -> String {
    let quoted = json::quote(text);
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_hide_nothing_and_the_json_stays_valid() {
        let secrets = Secrets::everywhere(vec![
            "ab/cd\"ef".into(),
            "1234567890".into(),
            "100000".into(),
            "nested".into(),
        ]);
        let redact = |text: &str| secrets.redact_json(text.to_owned());
        assert_eq!(redact(r#"["x \u0061b\/cd\"ef y"]"#), r#"["x [redacted-by-toolgate] y"]"#);
        assert_eq!(
            redact(r#"["{\"k\":\"ab/cd\\\"ef\"}"]"#),
            r#"["{\"k\":\"[redacted-by-toolgate]\"}"]"#
        );
        assert_eq!(redact(r#"["\ud800 1234567890"]"#), r#"["[redacted-by-toolgate]"]"#);
        assert_eq!(
            secrets.redact(r#"\u00e9 ab\/cd\u0022ef \/ nested"#),
            r"\u00e9 [redacted-by-toolgate] \/ [redacted-by-toolgate]"
        );
        let untouched = r#"[1234567890,"100000","\nested","\u00e9"]"#;
        assert_eq!(redact(untouched), untouched);
    }
}
