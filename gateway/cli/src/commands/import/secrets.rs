//! Finds the credentials in a client's settings, so that they can stay out of files meant for git.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use toolgate_core::is_credential_name;
use toolgate_output::detect;
use toolgate_policy::Detector;

/// A pattern with a group `value`, and perhaps one `name`.
struct ValuePattern(LazyLock<Option<Regex>>);

static AUTH_SCHEME: ValuePattern = ValuePattern(LazyLock::new(|| {
    Regex::new(r"(?i-u:bearer|basic) +(?<value>[A-Za-z0-9._~+/=-]{6,})").ok()
}));
static URL_PASSWORD: ValuePattern =
    ValuePattern(LazyLock::new(|| Regex::new(r"://[^/:@ ]*:(?<value>[^/ ]+)@").ok()));
static NAMED_VALUE: ValuePattern = ValuePattern(LazyLock::new(|| {
    Regex::new(concat!(
        r#"(?<name>[A-Za-z0-9_-]+)["']?(=| *: *["']?)"#,
        r"((?i-u:bearer|basic|token) +)?",
        r#"(?<value>[^/ "'&;][^ "'&;]*)"#,
    ))
    .ok()
}));
static LONG_WORD: ValuePattern =
    ValuePattern(LazyLock::new(|| Regex::new(r"(?<value>[A-Za-z0-9_-]{24,})").ok()));
static VARIABLE: ValuePattern =
    ValuePattern(LazyLock::new(|| Regex::new(r"(?<value>\$\{[^}]*\})").ok()));

const PATH_STARTS: [char; 3] = ['/', '.', '~'];

impl ValuePattern {
    fn find_all(&self, text: &str) -> Vec<Range<usize>> {
        self.find_where(text, |_, _| true)
    }

    /// The values for which `is_wanted(name, value)` holds.
    fn find_where(&self, text: &str, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<Range<usize>> {
        let matches = self.0.iter().flat_map(|regex| regex.captures_iter(text));
        let wanted = matches.filter_map(|groups| {
            let name = groups.name("name").map_or("", |name| name.as_str());
            let value = groups.name("value")?;
            is_wanted(name, value.as_str()).then(|| value.range())
        });
        wanted.collect()
    }
}

/// The ranges of `text` that are or may be secret, in order. `name` is that of its variable, header
/// or option.
pub fn find(name: &str, text: &str) -> Vec<Range<usize>> {
    let variables = VARIABLE.find_all(text);
    let mut found = AUTH_SCHEME.find_all(text);
    if is_credential_name(name)
        && !is_plain_setting(name, text)
        && variables.is_empty()
        && found.is_empty()
    {
        found.push(0..text.len());
    }
    found.extend(URL_PASSWORD.find_all(text));
    found.extend(NAMED_VALUE.find_where(text, |name, _| is_credential_name(name)));
    found.extend(Detector::CREDENTIALS.into_iter().flat_map(|detector| detect(detector, text)));
    // An id is no secret, and whatever is taken for a secret is removed from every result.
    if !is_id(name, text) {
        found.extend(LONG_WORD.find_where(text, |_, word| looks_random(word)));
    }
    found.retain(|range| {
        variables.iter().all(|variable| range.end <= variable.start || variable.end <= range.start)
    });
    merge_overlapping(found)
}

/// A path, a count or a switch, whose name only sounds like a credential's.
fn is_plain_setting(name: &str, text: &str) -> bool {
    let is_real_folder = |folder: &Path| folder.exists() && folder.parent().is_some();
    let is_path =
        text.starts_with(PATH_STARTS) && Path::new(text).parent().is_some_and(is_real_folder);
    let is_count = name.to_ascii_lowercase().ends_with("tokens") && text.parse::<u32>().is_ok();
    let is_switch = matches!(&*text.trim().to_ascii_lowercase(), "true" | "false" | "none" | "");
    is_path || is_count || is_switch
}

fn is_id(name: &str, text: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["id", "ref", "sha", "version"].iter().any(|ending| name.ends_with(ending))
        || text.contains("sha256:")
        || text.starts_with(PATH_STARTS)
}

/// Names that people make up seldom change between letters and digits.
fn looks_random(word: &str) -> bool {
    let pairs = word.bytes().zip(word.bytes().skip(1));
    let changes = pairs.filter(|(a, b)| {
        (a.is_ascii_alphabetic() && b.is_ascii_digit())
            || (a.is_ascii_digit() && b.is_ascii_alphabetic())
    });
    changes.count() >= 5
}

fn merge_overlapping(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_are_found_wherever_people_put_them_and_nothing_else_is() {
        for (name, text, expected) in [
            ("GITHUB_TOKEN", "hunter2", &["hunter2"][..]),
            ("Authorization", "Bearer abc.def-1", &["abc.def-1"]),
            ("Authorization", "Bearer ${TOKEN}", &[]),
            ("", "postgres://app:p@ss!@${HOST}/db", &["p@ss!"]),
            ("", "https://example.com/mcp?v=1&api_key=abcdef&x=2", &["abcdef"]),
            (
                "",
                "https://example.com/s/Zq81LmN4xT7bV2cR9kW5yH3d/mcp",
                &["Zq81LmN4xT7bV2cR9kW5yH3d"],
            ),
            ("-e", "DB_PASSWORD=swordfish", &["swordfish"]),
            ("--header", "X-Api-Key: swordfish", &["swordfish"]),
            ("HEADERS", r#"{"Authorization": "Bearer ntn_abcdef", "V": "1"}"#, &["ntn_abcdef"]),
            ("PROJECT_ID", "3f2a9c1e-77b4-4d0a-9e1f-5c6d7e8f9a0b", &[]),
            ("KEY_FILE", "/etc/hostname", &[]),
            ("MAX_TOKENS", "4096", &[]),
            ("USE_AUTH", "false", &[]),
            ("", "@modelcontextprotocol/server-sequential-thinking@2025.7.1", &[]),
        ] {
            assert_eq!(
                Vec::from_iter(
                    super::find(name, text).into_iter().filter_map(|range| text.get(range))
                ),
                expected,
                "{text}"
            );
        }
    }
}
