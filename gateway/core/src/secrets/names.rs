//! Tells a credential by the name or the place that it has in the configuration.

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

/// The same, for a tool's argument. There a `key` is mostly that of a map, a project or a cache.
pub fn is_plainly_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    [
        "token",
        "secret",
        "password",
        "passphrase",
        "apikey",
        "accesskey",
        "secretkey",
        "authorization",
    ]
    .iter()
    .any(|ending| name.ends_with(ending))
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
    let mut in_variable = false;
    let mut in_quotes = key.ends_with(['"', '\'']);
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
    fn a_quoted_line_shows_variables_but_no_literal_credential() {
        assert_eq!(mask_line(r#"token = "é1 ${A:-b}c""#, ""), r#"token = "*** ${A***}*""#);
        assert_eq!(mask_line(r#"X-Own = "abc""#, "[mcp.headers]"), r#"X-Own = "***""#);
        assert_eq!(mask_line(r#"trust = "abc""#, "[mcp]"), r#"trust = "abc""#);
    }
}
