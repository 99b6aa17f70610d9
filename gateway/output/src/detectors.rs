//! The built-in patterns. They know the formats that announce themselves, and guess at no others.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::{Regex, RegexBuilder};
use toolgate_policy::Detector;

/// No private key is longer.
const NEARBY_BYTES: usize = 16 << 10;

fn source(detector: Detector) -> &'static str {
    match detector {
        Detector::ApiKeys => {
            r"(AKIA|ASIA)[A-Z0-9]{16} | (?i:secret_?access_?key)[\x22'\\\s]{0,20}[=:][\x22'\\\s]{0,8}?(?<value>([A-Za-z0-9/+]|\\+/){40})
              | AccountKey=[A-Za-z0-9/+]{40,}=* | AIza[\w-]{35} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
              | gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,} | glpat-[\w-]{20,} | npm_[A-Za-z0-9]{36} | pypi-AgE[\w-]{30,} | hf_[A-Za-z0-9]{30,}
              | xox[abeprs]-[\w-]{10,} | hooks\.slack\.com/services/[\w/]{20,} | [sr]k_(live|test)_[A-Za-z0-9]{16,} | SG\.[\w-]{20,}\.[\w-]{20,}
              | sk-(ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[A-Za-z0-9]{32,}"
        }
        // A key with no end nearby goes as far as it looks like one.
        Detector::PrivateKeys => {
            r"-----BEGIN\x20[A-Z0-9\x20]{0,20}PRIVATE\x20KEY(\x20BLOCK)?-----
              (\s*(Proc-Type|DEK-Info):\x20[\w,-]+)* (([\s\x22'\x23>*+,;]|\\+[nr\x22]){0,16}[A-Za-z0-9+/=]{16,})*
              | -----END\x20[A-Z0-9\x20]{0,20}PRIVATE\x20KEY(\x20BLOCK)?-----"
        }
        Detector::Jwts => r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",
        Detector::Emails => {
            r"(?u:[A-Za-z0-9_.%+\-\u{c0}-\u{24f}])+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"
        }
        Detector::Cards => {
            r"[2-6]([0-9]{12,18}|[0-9]{3}[\x20-]([0-9]{4}[\x20-][0-9]{4}[\x20-][0-9]{4}|[0-9]{6}[\x20-][0-9]{4,5}))"
        }
    }
}

/// Each is compiled on first need. A test would fail on one that does not compile.
fn compiled(detector: Detector) -> Option<&'static Regex> {
    static ALL: [OnceLock<Option<Regex>>; 5] = [const { OnceLock::new() }; 5];
    ALL.get(detector as usize)?
        .get_or_init(|| {
            RegexBuilder::new(source(detector)).ignore_whitespace(true).unicode(false).build().ok()
        })
        .as_ref()
}

pub fn find(detector: Detector, text: &str) -> Vec<Range<usize>> {
    let Some(pattern) = compiled(detector) else { return Vec::new() };
    let is_in_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    let check = |mut hit: Range<usize>, from: usize| {
        let (before, after) = (text.as_bytes().get(..hit.start)?, text.as_bytes().get(hit.end..)?);
        // The `n` of an escaped line break is no part of a word.
        hit.start += usize::from(
            detector == Detector::Emails
                && before.ends_with(b"\\")
                && text.get(hit.clone())?.starts_with(['n', 'r', 't']),
        );
        let is_real = match detector {
            Detector::Cards => {
                !is_in_word(after.first())
                    && !matches!(before, [.., b'0'..=b'9', b'.'])
                    && passes_luhn(text.get(hit.clone())?)
                    && starts_word(before)
            }
            Detector::ApiKeys => {
                if let Some(value) =
                    pattern.captures(text.get(hit.clone())?).and_then(|found| found.name("value"))
                {
                    return Some(hit.start + value.start()..hit.end);
                }
                // Within Base64 or a longer word, the same letters are chance. After `%3D`, they are a URL's value.
                starts_word(before) || matches!(before, [.., b'%', _, _])
            }
            Detector::PrivateKeys => return whole_key(text, hit, from),
            Detector::Jwts | Detector::Emails => true,
        };
        is_real.then_some(hit)
    };
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(candidate) = pattern.find_at(text, from) {
        let hit = check(candidate.range(), from);
        // A year before a card's number must not use up the start of it.
        let resume =
            if detector == Detector::Cards { candidate.start() + 1 } else { candidate.end() };
        from = hit.as_ref().map_or(resume, |hit| hit.end);
        found.extend(hit);
    }
    found
}

/// Widens a key's first or last marker to the key, going back no further than `from`. A marker with
/// no key beside it is only mentioned, as in a parser's source.
fn whole_key(text: &str, marker: Range<usize>, from: usize) -> Option<Range<usize>> {
    let matched = text.get(marker.clone())?;
    if matched.starts_with("-----END") {
        // The tail of a key's file is all of the key but its first line.
        let mut nearby = from.max(marker.start.saturating_sub(NEARBY_BYTES))..=marker.start;
        let earliest = nearby.find(|at| text.is_char_boundary(*at))?;
        let start = earliest + start_of_key_lines(text.get(earliest..marker.start)?)?;
        return Some(start..marker.end);
    }
    let end = marker.end + to_end_of_key(text.get(marker.end..)?);
    let mut runs = text.get(marker.end..end)?.split(|c: char| !is_base64(c));
    let has_key = !matched.ends_with("-----") || runs.any(|run| run.len() >= 32);
    has_key.then_some(marker.start..end)
}

fn is_base64(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+/=".contains(character)
}

/// Where the lines of Base64 begin that `text` ends with. Each may have a number or quotes around it.
fn start_of_key_lines(text: &str) -> Option<usize> {
    static LINES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"([A-Za-z0-9+/=]{48,}[\x00-\x7F]{0,80})+$").ok());
    let start = LINES.as_ref()?.find(text)?.start();
    // The `n` of an escaped line break stays with its backslash.
    Some(start + usize::from(text.get(..start)?.ends_with('\\')))
}

/// Whatever quotes or marks each line has.
fn to_end_of_key(rest: &str) -> usize {
    let Some((between, marker)) =
        rest.split_once("-----").filter(|(between, _)| between.len() <= NEARBY_BYTES)
    else {
        return 0;
    };
    let label = marker
        .split_once("-----")
        .filter(|(label, _)| label.starts_with("END ") && label.len() < 50);
    label.map_or(0, |(label, _)| between.len() + label.len() + 10)
}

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
        let source = r#"s.startswith("-----BEGIN PRIVATE KEY-----") and s.endswith("-----END PRIVATE KEY-----")"#;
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
        let text = "risk-assessment-for-the-whole-of-the-coming-year task-0123456789abcdef0123456789abcdef pkg@1.2.3 4111111111111112 1766668800000 0.4111111111111111";
        assert!(Detector::ALL.iter().all(|detector| find(*detector, text).is_empty()));
    }
}
