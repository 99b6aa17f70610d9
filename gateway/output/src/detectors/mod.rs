//! The built-in patterns for sensitive data. They find formats with a recognisable prefix or
//! structure, and guess at no others.
//!
//! A regular expression finds candidates, and [`confirm`] checks what it cannot: word boundaries,
//! a card's checksum, and where a private key begins and ends. The text may be raw JSON, so an
//! escape such as `\n` counts as the character that it stands for.

mod signed_links;

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::{Regex, RegexBuilder};
use signed_links::SignedLinks;
use toolgate_policy::Detector;

/// No private key is longer.
const MAX_KEY_BYTES: usize = 16 << 10;
/// Surrounds the label of a PEM block's `BEGIN` and `END` markers.
const DASHES: &str = "-----";

// Whitespace in these patterns is ignored.
const API_KEYS: &str = r"
      (AKIA|ASIA)[A-Z0-9]{16}
    | (?i:secret_?access_?key)[\x22'\\\s]{0,20}[=:][\x22'\\\s]{0,8}?
        (?<value>([A-Za-z0-9/+]|\\+/){40})
    | AccountKey=[A-Za-z0-9/+]{40,}=*
    | AIza[\w-]{35} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
    | gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
    | npm_[A-Za-z0-9]{36} | pypi-AgE[\w-]{30,} | hf_[A-Za-z0-9]{30,}
    | xox[abeprs]-[\w-]{10,} | hooks\.slack\.com/services/[\w/]{20,}
    | [sr]k_(live|test)_[A-Za-z0-9]{16,} | SG\.[\w-]{20,}\.[\w-]{20,}
    | sk-(ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[A-Za-z0-9]{32,}
    | (?<file>\.env(\.[\w.-]{1,40})?)[:-]([0-9]+[:-])?(export\x20)?[A-Z_][A-Z0-9_]*=[\x22'\\]{0,2}
        (?<setting>(?u:[^\s\x22'\\])+)";
/// Either marker. A key with no `END` marker nearby goes as far as it looks like one.
const PRIVATE_KEYS: &str = r"
      -----BEGIN\x20[A-Z0-9\x20]{0,20}PRIVATE\x20KEY(\x20BLOCK)?-----
        (\s*(Proc-Type|DEK-Info):\x20[\w,-]+)*
        (([\s\x22'\x23>*+,;]|\\+[nr\x22]){0,16}[A-Za-z0-9+/=]{16,})*
    | -----END\x20[A-Z0-9\x20]{0,20}PRIVATE\x20KEY(\x20BLOCK)?-----";
const JWTS: &str = r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*";
const EMAILS: &str =
    r"(?u:[A-Za-z0-9_.%+\-\u{c0}-\u{24f}])+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}";
const CARDS: &str = r"
    [2-6]([0-9]{12,18}
        | [0-9]{3}[\x20-]([0-9]{4}[\x20-][0-9]{4}[\x20-][0-9]{4} | [0-9]{6}[\x20-][0-9]{4,5}))";

fn source(detector: Detector) -> &'static str {
    match detector {
        Detector::ApiKeys => API_KEYS,
        Detector::PrivateKeys => PRIVATE_KEYS,
        Detector::Jwts => JWTS,
        Detector::Emails => EMAILS,
        Detector::Cards => CARDS,
    }
}

/// Compiles the pattern on first use. A test would fail on one that does not compile.
fn compiled(detector: Detector) -> Option<&'static Regex> {
    static ALL: [OnceLock<Option<Regex>>; 5] = [const { OnceLock::new() }; 5];
    ALL.get(detector as usize)?
        .get_or_init(|| {
            RegexBuilder::new(source(detector)).ignore_whitespace(true).unicode(false).build().ok()
        })
        .as_ref()
}

/// The byte ranges of `text` that `detector` matches, in order.
pub fn find(detector: Detector, text: &str) -> Vec<Range<usize>> {
    let Some(pattern) = compiled(detector) else { return Vec::new() };
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(candidate) = pattern.find_at(text, from) {
        match confirm(detector, text, candidate.range(), from) {
            Some(hit) => {
                from = hit.end;
                found.push(hit);
            }
            // A year before a card's number must not use up the start of it.
            None if detector == Detector::Cards => from = candidate.start() + 1,
            None => from = candidate.end(),
        }
    }
    found
}

/// The same for redaction, which leaves a presigned link what it needs in order to work.
pub fn find_outside_signed_links(detector: Detector, text: &str) -> Vec<Range<usize>> {
    let mut found = find(detector, text);
    if !found.is_empty() {
        let links = SignedLinks::in_text(text);
        found.retain(|hit| !links.need(hit.start, text.get(hit.clone()).unwrap_or_default()));
    }
    found
}

fn is_env_template(name: &str) -> bool {
    [".example", ".sample", ".template", ".dist"].iter().any(|ending| name.contains(ending))
}

/// The range to report for a match of the detector's pattern, or `None` for a false positive.
/// The range begins no earlier than `from`.
fn confirm(detector: Detector, text: &str, hit: Range<usize>, from: usize) -> Option<Range<usize>> {
    let before = text.as_bytes().get(..hit.start)?;
    let matched = text.get(hit.clone())?;
    match detector {
        Detector::Jwts => Some(hit),
        Detector::PrivateKeys => whole_key(text, hit, from),
        Detector::Emails => {
            // The `n` of an escaped line break is no part of the address.
            let starts_in_escape = before.ends_with(b"\\") && matched.starts_with(['n', 'r', 't']);
            Some(hit.start + usize::from(starts_in_escape)..hit.end)
        }
        Detector::Cards => {
            let ends_word = !text.as_bytes().get(hit.end).is_some_and(u8::is_ascii_alphanumeric);
            let is_fraction = matches!(before, [.., b'0'..=b'9', b'.']);
            (ends_word && !is_fraction && passes_luhn(matched) && starts_word(before))
                .then_some(hit)
        }
        Detector::ApiKeys => {
            let captures = compiled(detector)?.captures(matched);
            if let Some(value) = captures.as_ref().and_then(|captures| captures.name("value")) {
                return Some(hit.start + value.start()..hit.end);
            }
            // A search through a folder shows lines of `.env`, whose values have no form to go by.
            if let Some(captures) = &captures
                && let Some((file, setting)) = captures.name("file").zip(captures.name("setting"))
            {
                let is_whole_name = starts_word(before) || before.ends_with(b"/");
                return (is_whole_name && !is_env_template(file.as_str()))
                    .then(|| hit.start + setting.start()..hit.end);
            }
            // Within Base64 or a longer word, a key's prefix occurs by chance. After an escape such
            // as `%3D`, it begins a value in a URL.
            (starts_word(before) || matches!(before, [.., b'%', _, _])).then_some(hit)
        }
    }
}

/// Widens a key's first or last marker to the key, going back no further than `from`. A marker with
/// no key beside it is only mentioned, as in a parser's source.
fn whole_key(text: &str, marker: Range<usize>, from: usize) -> Option<Range<usize>> {
    let matched = text.get(marker.clone())?;
    if matched.starts_with("-----END") {
        // The tail of a key's file is all of the key but its first line.
        let mut nearby = from.max(marker.start.saturating_sub(MAX_KEY_BYTES))..=marker.start;
        let earliest = nearby.find(|at| text.is_char_boundary(*at))?;
        let start = earliest + start_of_key_lines(text.get(earliest..marker.start)?)?;
        return Some(start..marker.end);
    }
    let end = marker.end + length_through_end_marker(text.get(marker.end..)?).unwrap_or(0);
    let mut runs = text.get(marker.end..end)?.split(|c: char| !is_base64(c));
    let has_key = !matched.ends_with(DASHES) || runs.any(|run| run.len() >= 32);
    has_key.then_some(marker.start..end)
}

fn is_base64(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+/=".contains(character)
}

/// Where the lines of Base64 at the end of `text` begin. Each may have a line number or quotes
/// around it.
fn start_of_key_lines(text: &str) -> Option<usize> {
    static LINES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"([A-Za-z0-9+/=]{48,}[\x00-\x7F]{0,80})+$").ok());
    let start = LINES.as_ref()?.find(text)?.start();
    // The `n` of an escaped line break stays with its backslash.
    Some(start + usize::from(text.get(..start)?.ends_with('\\')))
}

/// The length of `rest` up to the end of its `END` marker, whatever quotes or marks the lines in
/// between have. `None` if there is no such marker nearby.
fn length_through_end_marker(rest: &str) -> Option<usize> {
    let (between, marker) = rest.split_once(DASHES)?;
    if between.len() > MAX_KEY_BYTES {
        return None;
    }
    let (label, _) = marker.split_once(DASHES)?;
    let is_end = label.starts_with("END ") && label.len() < 50;
    is_end.then_some(between.len() + label.len() + 2 * DASHES.len())
}

/// Whether a word begins after `before`. An ANSI colour code or a JSON escape ends in a letter,
/// but is no part of the word.
fn starts_word(before: &[u8]) -> bool {
    let is_after_colour = before.split_last().is_some_and(|(last, code)| {
        *last == b'm'
            && code.iter().rev().take(24).find(|byte| !matches!(byte, b'0'..=b'9' | b';'))
                == Some(&b'[')
    });
    is_after_colour
        || matches!(before, [.., b'\\', b'n' | b'r' | b't' | b'f' | b'b'])
        || !before.last().is_some_and(u8::is_ascii_alphanumeric)
}

fn passes_luhn(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|c| c.to_digit(10)).enumerate();
    digits
        .map(|(place, digit)| if place % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 })
        .sum::<u32>()
        .is_multiple_of(10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keys_markers_alone_are_no_key() {
        let source = concat!(
            r#"s.startswith("-----BEGIN PRIVATE KEY-----") "#,
            r#"and s.endswith("-----END PRIVATE KEY-----")"#,
        );
        assert!(find(Detector::PrivateKeys, source).is_empty());
    }

    #[test]
    fn each_finds_all_of_its_kind_and_leaves_the_text_around() {
        let run = |length| "aB3x".repeat(20).chars().take(length).collect::<String>();
        let pem = |end: &str| {
            format!(
                "-----BEGIN RSA {0} KEY-----\nProc-Type: 4,ENCRYPTED\n\n{1}\n{end}",
                "PRIVATE",
                run(64)
            )
        };
        let cases = [
            (Detector::ApiKeys, "id=", format!("AKIA{}", run(16).to_uppercase())),
            (Detector::ApiKeys, "aws_secret_access_key = ", run(40)),
            (Detector::ApiKeys, r"line\n", format!("ghp_{}", run(36))),
            (Detector::ApiKeys, "key%3D", format!("AIza{}", run(35))),
            (Detector::ApiKeys, "", format!("sk-ant-api03-{}", run(40))),
            (Detector::PrivateKeys, "", pem("-----END RSA PRIVATE KEY-----")),
            (Detector::PrivateKeys, "", pem("").trim_end().into()),
            (
                Detector::PrivateKeys,
                r"tail:\n",
                format!("{0}\n 27\t{0}\nab==\n-----END PRIVATE KEY-----", run(64)),
            ),
            (
                Detector::PrivateKeys,
                "> ",
                pem("-----END RSA PRIVATE KEY-----").replace('\n', "\" +\n \""),
            ),
            (Detector::ApiKeys, "\u{1b}[1;32m", format!("ghp_{}", run(36))),
            (Detector::ApiKeys, r#""SecretAccessKey": ""#, format!(r"\/{}", run(39))),
            (Detector::Emails, r"CORP\", "álvaro.garcía@example.org".into()),
            (Detector::Cards, "2024 ", "4111 1111 1111 1111".into()),
            (Detector::Jwts, "Bearer ", format!("eyJ{0}.eyJ{0}.{0}", run(20))),
            (Detector::Emails, r"to\n", "a.b+c@mail.example.org".into()),
            (Detector::Cards, "no. ", "4111 1111 1111 1111".into()),
            (Detector::Cards, "", "378282246310005".into()),
        ];
        for (detector, before, secret) in cases {
            let found = find(detector, &format!("{before}{secret}; and so on"));
            assert_eq!(
                found,
                [Range { start: before.len(), end: before.len() + secret.len() }],
                "{secret}"
            );
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let text = "risk-assessment-for-the-whole-of-the-coming-year \
                    task-0123456789abcdef0123456789abcdef pkg@1.2.3 4111111111111112 \
                    1766668800000 0.4111111111111111";
        assert!(Detector::ALL.iter().all(|detector| find(*detector, text).is_empty()));
    }
}
