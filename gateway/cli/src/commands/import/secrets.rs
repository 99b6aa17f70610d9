//! Finds the credentials in a client's settings, so that they can stay out of files meant for git.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use toolgate_core::is_credential_name;
use toolgate_output::detect;
use toolgate_policy::Detector;

static PATTERNS: LazyLock<[Option<Regex>; 5]> = LazyLock::new(|| {
    [
        r"(?i-u:bearer|basic) +(?<value>[A-Za-z0-9._~+/=-]{6,})",
        r"://[^/:@ ]*:(?<value>[^/ ]+)@",
        r#"(?<name>[A-Za-z0-9_-]+)["']?(=| *: *["']?)((?i-u:bearer|basic|token) +)?(?<value>[^/ "'&;][^ "'&;]*)"#,
        r"(?<value>[A-Za-z0-9_-]{24,})",
        r"(?<value>\$\{[^}]*\})",
    ]
    .map(|source| Regex::new(source).ok())
});

/// The places in `text` that are or may be secret, in order. `name` is that of its variable, header or option.
pub fn find(name: &str, text: &str) -> Vec<Range<usize>> {
    let [scheme, password, named, word, variable] = &*PATTERNS;
    let values = |pattern: &Option<Regex>, is_secret: &dyn Fn(&str, &str) -> bool| {
        let all = pattern.iter().flat_map(|pattern| pattern.captures_iter(text));
        Vec::from_iter(all.filter_map(|found| {
            let value = found.name("value")?;
            is_secret(found.name("name").map_or("", |name| name.as_str()), value.as_str())
                .then(|| value.range())
        }))
    };
    let (always, is_path) = (
        &|_: &str, _: &str| true,
        text.starts_with(['/', '.', '~'])
            && std::path::Path::new(text)
                .parent()
                .is_some_and(|folder| folder.exists() && folder.parent().is_some()),
    );
    let is_count = name.to_ascii_lowercase().ends_with("tokens") && text.parse::<u32>().is_ok();
    let is_plain = is_path
        || is_count
        || ["true", "false", "none", ""].contains(&text.trim().to_ascii_lowercase().as_str());
    let variables = values(variable, always);
    let mut found = values(scheme, always);
    if is_credential_name(name) && !is_plain && variables.is_empty() && found.is_empty() {
        found.push(0..text.len());
    }
    found.extend(values(password, always));
    found.extend(values(named, &|name, _| is_credential_name(name)));
    found.extend(Detector::CREDENTIALS.into_iter().flat_map(|detector| detect(detector, text)));
    // An id is no secret, and what is taken for one is removed from every result.
    let is_id = ["id", "ref", "sha", "version"]
        .iter()
        .any(|ending| name.to_ascii_lowercase().ends_with(ending))
        || text.contains("sha256:")
        || text.starts_with(['/', '.', '~']);
    found.extend(values(word, &|_, word| !is_id && looks_random(word)));
    found.retain(|place| {
        variables.iter().all(|variable| place.end <= variable.start || variable.end <= place.start)
    });
    found.sort_by_key(|place| place.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    found
}

/// Names that people make up seldom change between letters and digits.
fn looks_random(word: &str) -> bool {
    let changes = word.as_bytes().windows(2).filter(|pair| matches!(pair, [a, b] if a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() && a.is_ascii_digit() != b.is_ascii_digit()));
    changes.count() >= 5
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
                    super::find(name, text).into_iter().filter_map(|place| text.get(place))
                ),
                expected,
                "{text}"
            );
        }
    }
}
