//! The credentials in the gateway's own configuration, and their removal from text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
pub use toolgate_wire::escapes::REDACTED;
use toolgate_wire::{escapes, json};

const MIN_BYTES: usize = 6;
const MAX_FORMER: usize = 1000;

/// Whether a variable, header, option or query parameter is named like a credential.
pub fn is_credential_name(name: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "key",
        "keys",
        "token",
        "tokens",
        "secret",
        "secrets",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "auth",
        "authorization",
        "cookie",
    ];
    let name = name.to_ascii_lowercase();
    name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
        matches!(word, "pass" | "pat" | "sig" | "signature" | "dsn")
            || ENDINGS.iter().any(|ending| word.ends_with(ending))
    })
}

/// The password in a URL such as `postgres://user:password@host/db`.
pub fn url_password(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

/// A line of a file with any value that may be a credential starred out, at the same length.
/// The line may be too broken to parse, so this goes by its looks and by its table's `header`.
pub fn mask_line(line: &str, header: &str) -> String {
    let suspect = is_credential_name(line)
        || url_password(line).is_some()
        || [line, header].iter().any(|text| text.contains("headers"));
    if !suspect || line.trim_start().starts_with('[') {
        return line.to_owned();
    }
    let (key, value) = line.split_at(line.find(['=', ':', '"', '\'']).map_or(0, |at| at + 1));
    let mut masked = key.to_owned();
    let (mut in_variable, mut in_quotes) = (false, key.ends_with(['"', '\'']));
    for (at, c) in value.char_indices() {
        let ahead = value.get(at..).unwrap_or_default();
        in_variable = if in_variable { !ahead.starts_with(":-") } else { ahead.starts_with("${") };
        let after_word =
            ahead.trim_start_matches(|c: char| c.is_alphanumeric() || "_-".contains(c));
        in_quotes ^= c == '"' || c == '\'';
        let is_key = !in_quotes && after_word.trim_start().starts_with('=');
        if in_variable || is_key || " \t\"'{}[],=".contains(c) {
            masked.push(c);
        } else {
            masked.extend(std::iter::repeat_n('*', c.len_utf8()));
        }
        in_variable &= c != '}';
    }
    masked
}

/// Clones share one set, so that logs and running upstreams learn of what a reload adds.
#[derive(Clone, Default)]
pub struct Secrets(Arc<ArcSwapOption<Known>>);

struct Known {
    values: Vec<String>,
    matcher: AhoCorasick,
}

impl Secrets {
    pub fn new(values: Vec<String>) -> Self {
        Self(Arc::new(ArcSwapOption::from_pointee(Self::compile(values))))
    }

    /// Adds `newer`'s. The old ones stay, as running calls may still echo them.
    pub fn absorb(&self, newer: &Self) {
        self.absorb_keeping(newer, MAX_FORMER);
    }

    pub fn absorb_keeping(&self, newer: &Self, max_former: usize) {
        let of = |secrets: &Self| {
            secrets.0.load().as_ref().map(|known| known.values.clone()).unwrap_or_default()
        };
        let mut values = of(newer);
        let older: Vec<_> =
            of(self).into_iter().filter(|old| !values.contains(old)).take(max_former).collect();
        values.extend(older);
        self.0.store(Self::compile(values).map(Arc::new));
    }

    fn compile(values: Vec<String>) -> Option<Known> {
        let mut patterns = Vec::new();
        for value in &values {
            // A multi-line key may be printed a line at a time. Any value may be escaped as JSON,
            // and once more where a result's text is itself JSON.
            let parts = value.lines().chain([value.as_str()]).map(str::trim);
            for part in parts.filter(|part| is_distinctive(part)) {
                patterns.extend([part.to_owned(), escaped(part), escaped(&escaped(part))]);
            }
        }
        patterns.sort();
        patterns.dedup();
        let matcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
        // Building fails only past two billion states, far beyond what the files may hold.
        matcher.ok().filter(|_| !patterns.is_empty()).map(|matcher| Known { values, matcher })
    }

    pub fn is_empty(&self) -> bool {
        self.0.load().is_none()
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.load();
        let Some(Known { matcher, .. }) = known.as_deref() else { return text.into() };
        let found = escapes::find_all(text, |text| {
            matcher.find_iter(text).map(|hit| hit.range()).collect()
        });
        json::splice(text, found.into_iter().map(|hit| (hit, REDACTED)))
            .map_or(text.into(), Cow::Owned)
    }

    /// Redacts inside the strings of `text`, whatever escapes they use. All else is untouched.
    pub fn redact_json(&self, text: String) -> String {
        self.redact_json_counting(text, &mut 0)
    }

    pub fn redact_json_counting(&self, text: String, count: &mut usize) -> String {
        let known = self.0.load();
        let Some(Known { matcher, .. }) = known.as_deref() else { return text };
        if !matcher.is_match(&text) && !text.contains("\\u") && !text.contains("\\/") {
            return text;
        }
        let redacted = json::replace_strings(&text, |token| match json::as_str(token) {
            Some(string) => {
                let Cow::Owned(redacted) = self.redact(&string) else { return None };
                *count += redacted
                    .matches(REDACTED)
                    .count()
                    .saturating_sub(string.matches(REDACTED).count());
                drop(string);
                Some(json::quote(&redacted))
            }
            // A lone surrogate: the string cannot be decoded, so it goes whole.
            None => matcher.is_match(token).then(|| json::quote(REDACTED)),
        });
        redacted.unwrap_or(text)
    }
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
    fn names_are_judged_by_their_words() {
        for name in ["GITHUB_TOKEN", "x-api-key", "apiKey", "PGPASSWORD", "--pat", "Authorization"]
        {
            assert!(is_credential_name(name), "{name}");
        }
        for name in ["PATH", "GIT_AUTHOR_NAME", "KEYBOARD", "AWS_REGION", "TOKENIZER"] {
            assert!(!is_credential_name(name), "{name}");
        }
    }

    #[test]
    fn escapes_hide_nothing_and_the_json_stays_valid() {
        let secrets = Secrets::new(vec![
            "ab/cd\"ef".into(),
            "1234567890".into(),
            "100000".into(),
            "nested".into(),
        ]);
        let redact = |text: &str| secrets.redact_json(text.to_owned());
        assert_eq!(redact(r#"["x \u0061b\/cd\"ef y"]"#), r#"["x [redacted] y"]"#);
        assert_eq!(redact(r#"["{\"k\":\"ab/cd\\\"ef\"}"]"#), r#"["{\"k\":\"[redacted]\"}"]"#);
        assert_eq!(redact(r#"["\ud800 1234567890"]"#), r#"["[redacted]"]"#);
        assert_eq!(
            secrets.redact(r#"\u00e9 ab\/cd\u0022ef \/ nested"#),
            r"\u00e9 [redacted] \/ [redacted]"
        );
        let untouched = r#"[1234567890,"100000","\nested","\u00e9"]"#;
        assert_eq!(redact(untouched), untouched);
    }

    #[test]
    fn a_quoted_line_shows_variables_but_no_literal_credential() {
        assert_eq!(mask_line(r#"token = "é1 ${A:-b}c""#, ""), r#"token = "*** ${A***}*""#);
        assert_eq!(mask_line(r#"X-Own = "abc""#, "[mcp.headers]"), r#"X-Own = "***""#);
        assert_eq!(mask_line(r#"trust = "abc""#, "[mcp]"), r#"trust = "abc""#);
    }
}
