//! Weak secrets: credentials that are ordinary words, such as the password `postgres`.
//!
//! Removing such a word everywhere would mangle honest text (`image: postgres:17`), and the gaps
//! would give the word away. So it is removed only where the text around it presents it as a
//! credential.

use std::sync::LazyLock;

use regex::Regex;

use super::is_credential_name;

/// How far back a credential's name is looked for.
pub const CONTEXT_BYTES: usize = 160;
const MAX_WORD_BYTES: usize = 15;
/// Settings such as `AUTH_TYPE=api_key` are made of these alone.
const PROTOCOL_WORDS: [&str; 14] = [
    "access",
    "api",
    "auth",
    "authorization",
    "basic",
    "bearer",
    "client",
    "code",
    "credentials",
    "key",
    "refresh",
    "secret",
    "token",
    "x",
];

/// Projects, hosts and databases are named with these, and their passwords often after them.
const SETUP_WORDS: [&str; 24] = [
    "admin", "app", "change", "data", "database", "db", "default", "demo", "dev", "example",
    "host", "local", "main", "me", "my", "mysql", "postgres", "prod", "redis", "root", "server",
    "test", "user", "web",
];

/// Whether `value` could well occur in text that has nothing to do with the credential.
///
/// One word could. Several words together seldom meet by chance, unless all are of the few that
/// settings are made of.
pub fn is_weak(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let words = Vec::from_iter(lower.split(['-', '_', '.', ' ']));
    let is_made_of = |known: &[&str]| words.iter().all(|word| known.contains(word));
    match words.len() {
        1 => is_plain_word(value),
        _ => {
            is_made_of(&PROTOCOL_WORDS)
                || is_made_of(&SETUP_WORDS)
                || value.parse::<std::net::Ipv4Addr>().is_ok()
        }
    }
}

/// A word that can be pronounced, a short number, or one after the other, as in `admin123`.
fn is_plain_word(word: &str) -> bool {
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut rest = letters.chars().skip(1);
    let has_one_case = rest.clone().all(char::is_lowercase) || rest.all(char::is_uppercase);
    let lower = letters.to_ascii_lowercase();
    let longest_cluster = lower.split(['a', 'e', 'i', 'o', 'u', 'y']).map(str::len).max();
    word.len() <= MAX_WORD_BYTES
        && word.len() - letters.len() <= 4
        && letters.chars().all(|c| c.is_ascii_alphabetic())
        && has_one_case
        && longest_cluster <= Some(4)
}

/// Whether `word`, between these texts, is presented as a credential.
pub fn stands_as_credential(before: &str, word: &str, after: &str) -> bool {
    let continues_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let is_whole = !before.ends_with(continues_word)
        && !after.starts_with(continues_word)
        && !after.starts_with('(')
        && !after.strip_prefix('.').is_some_and(|rest| rest.starts_with(continues_word));
    is_whole && (follows_user_name(before, after) || follows_its_name(before, word, after))
}

/// As in `postgres://app:WORD@host`, `app:WORD@tcp(host)` and `curl -u app:WORD`.
fn follows_user_name(before: &str, after: &str) -> bool {
    let Some(user) = before.strip_suffix(':') else { return false };
    let before_user = user.trim_end_matches(|c: char| c.is_alphanumeric() || "_-.@\"'".contains(c));
    after.starts_with('@')
        || [" -u ", "--user ", "--user="].iter().any(|option| before_user.ends_with(option))
}

fn follows_its_name(before: &str, word: &str, after: &str) -> bool {
    static LABEL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"(?x-u) (?<name>[?&]?[\w.-]+?) ["'\\\]]* \s*
               (?<sign> => | := | [=:>,] | \s(is|was):?\s | \s ) \s* (?<quote>\\*["'`])? $"#,
        )
        .ok()
    });
    // A test would fail on a pattern that does not compile. Without it, the word goes everywhere.
    let Some(label) = &*LABEL else { return true };
    let Some(found) = label.captures(before) else { return false };
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    let name = part("name");
    let earlier = before.get(..found.get_match().start()).unwrap_or_default();
    let is_quoted = !part("quote").is_empty();
    // In YAML, a word that begins a line and has a colon is the next key.
    if after.starts_with(':') && before.trim_end_matches(' ').ends_with('\n') {
        return false;
    }
    let lower = name.to_ascii_lowercase();
    match part("sign").trim() {
        // An option and its value, in a command or in a list of its words.
        "" | "," if name.starts_with('-') => ends_in_credential_word(name),
        "," => false,
        "" if lower == "by" => earlier.to_ascii_lowercase().trim_end().ends_with("identified"),
        "" => ["password", "passwd", "bearer", "basic"].contains(&&*lower),
        // A Kubernetes variable, or a schema's property: its name stands a little earlier.
        _ if ["value", "default"].contains(&&*lower) => {
            let entry = earlier.rsplit('}').next().unwrap_or_default();
            let entry = entry.rsplit("- ").next().unwrap_or_default();
            entry.split(|c: char| !c.is_alphanumeric() && c != '_').any(ends_in_credential_word)
        }
        _ => {
            // `connect(password=password)` and `self.password = password` pass a variable along.
            let is_variable = !is_quoted
                && name.ends_with(word)
                && (name.contains('.') && before.ends_with(' ')
                    || after.starts_with([',', ')', '}']));
            ends_in_credential_word(name) && !is_variable
        }
    }
}

/// `DB_PASSWORD` holds a credential, and `password_field` does not. A bare `key` is that of any
/// map.
fn ends_in_credential_word(name: &str) -> bool {
    let last = name.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_bare_key = ["key", "keys"].iter().any(|bare| name.eq_ignore_ascii_case(bare));
    (is_credential_name(last) || last.eq_ignore_ascii_case("pwd")) && !is_bare_key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_weak_and_all_else_is_strong() {
        for value in
            ["postgres", "Password", "admin123", "my-app-db", "127.0.0.1", "client_credentials"]
        {
            assert!(is_weak(value), "{value}");
        }
        for value in [
            "s3cr3t",
            "xkqjzbwp",
            "aBcDeFgh",
            "my-secret",
            "hush-hush",
            "correct horse battery staple",
            "pa$$word",
            "1234567890",
        ] {
            assert!(!is_weak(value), "{value}");
        }
    }

    fn is_credential_in(text: &str) -> bool {
        let (before, after) = text.split_once('§').unwrap();
        stands_as_credential(before, "password", after)
    }

    #[test]
    fn a_word_is_a_credential_where_it_is_presented_as_one() {
        for text in [
            "postgres://app:§@db/shop",
            "root:§@tcp(db)/shop",
            "curl -u app:§ localhost",
            "DB_PASSWORD=§\n",
            "user=app password=§ host=db",
            "POSTGRES_PASSWORD: §",
            r#"{"dbPassword": "§"}"#,
            r#"{\"token\":\"§\"}"#,
            "'secret' => '§',",
            "<password>§</password>",
            "run --api-key § now",
            r#"["--password","§"]"#,
            "Authorization: Bearer §",
            "The password is §.",
            "WITH PASSWORD '§';",
            "IDENTIFIED BY '§'",
            "- name: DB_PASSWORD\n  value: §",
            "/?key=§&a=b",
            "Uid=sa;Pwd=§;",
            "spring.datasource.password=§",
            r#""pass":{"type":"string","default":"§"}"#,
        ] {
            assert!(is_credential_in(text), "{text}");
        }
        for text in [
            "image: §:17",
            "<input type=§>",
            r#"{"§":{"type":"string"}}"#,
            r#"["token","§"]"#,
            "connect(password=§)",
            "self.password = §\n",
            "key: §",
            "{'password': §}",
            "secret:\n  §:\n",
            "password_field: §",
            "grant_type=§",
            "the secret § is long",
            "PASSWORD=§_2",
            "token = §.strip()",
            "- name: DB_PASSWORD\n  value: x\n- name: DB_USER\n  value: §",
        ] {
            assert!(!is_credential_in(text), "{text}");
        }
    }
}
