//! Checks on paths and URLs that are easy to get wrong with string functions. Where the answer
//! depends on something unknown, they fail, which never works in the caller's favour.

type Result<T> = std::result::Result<T, &'static str>;

/// A path with `.`, `..` and repeated separators resolved, by its text alone.
#[derive(PartialEq)]
struct NormalPath<'a> {
    is_absolute: bool,
    /// A relative path keeps the `..` that it begins with.
    parts: Vec<&'a str>,
}

/// Runs `check` with and without `\` as a separator, and fails unless both agree. Servers on
/// Windows take it for one, and others do not.
fn with_either_separator<T: PartialEq>(check: impl Fn(&[char]) -> Result<T>) -> Result<T> {
    let answer = check(&['/'])?;
    if check(&['/', '\\'])? == answer { Ok(answer) } else { Err("`\\` makes the path ambiguous") }
}

fn normalise<'a>(path: &'a str, separators: &[char]) -> Result<NormalPath<'a>> {
    if path.contains('\0') {
        return Err("the path holds a NUL");
    }
    let is_absolute = path.starts_with(separators);
    let mut parts = Vec::new();
    for part in path.split(separators).filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.last()) {
            ("..", Some(last)) if *last != ".." => _ = parts.pop(),
            ("..", _) if is_absolute => {}
            _ => parts.push(part),
        }
    }
    Ok(NormalPath { is_absolute, parts })
}

pub fn path_within(path: &str, folder: &str) -> Result<bool> {
    with_either_separator(|separators| {
        let inner = normalise(path, separators)?;
        let outer = normalise(folder, separators)?;
        // Some servers trim a path, expand `~`, or take a URL.
        let is_unanchored = path.starts_with(|c: char| c == '~' || c.is_whitespace())
            || path.contains("://")
            || inner.is_absolute != outer.is_absolute
            || inner.parts.first() == Some(&"..");
        if is_unanchored {
            return Err("where the path leads depends on the server's working folder");
        }
        Ok(inner.parts.starts_with(&outer.parts))
    })
}

pub fn path_parts(path: &str) -> Result<Vec<&str>> {
    with_either_separator(|separators| Ok(normalise(path, separators)?.parts))
}

pub fn url_host(url: &str) -> Result<String> {
    // Parsers disagree on where the host ends in these.
    if url.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control()) {
        return Err("the URL holds a backslash, a space or a control character");
    }
    let parsed = url::Url::parse(url).map_err(|_| "it is not an absolute URL")?;
    let host = parsed.host_str().ok_or("the URL has no host")?;
    Ok(host.trim_end_matches('.').to_ascii_lowercase())
}

/// Whether `host` is `domain` or one of its subdomains.
pub fn host_within(host: &str, domain: &str) -> bool {
    let host = host.to_ascii_lowercase();
    let domain = domain.to_ascii_lowercase();
    host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_compared_by_their_resolved_parts() {
        for path in ["/srv/data", "/srv//data/./x", "/../srv/x/../data/", r"/srv/data/a\b"] {
            assert_eq!(path_within(path, "/srv/data/"), Ok(true), "{path}");
        }
        for path in ["/srv/database", "/srv/data/../etc", "/srv", "/"] {
            assert_eq!(path_within(path, "/srv/data"), Ok(false), "{path}");
        }
        for path in [
            "data/x",
            "~/x",
            " /srv/data",
            "/srv/data/\0",
            r"/srv/data/a\..\..\x",
            "file:///srv/data",
        ] {
            assert!(path_within(path, "/srv/data").is_err(), "{path}");
        }
        assert_eq!(path_within("a/../docs/x", "docs"), Ok(true));
        assert!(path_within("../work/docs", "docs").is_err());
        assert_eq!(path_parts("app/x/../.env/."), Ok(vec!["app", ".env"]));
    }

    #[test]
    fn a_urls_host_is_the_one_that_would_be_contacted() {
        let cases = [
            ("https://API.Example.com.:8443/a", "api.example.com"),
            ("https://example.com@evil.example/", "evil.example"),
            ("https://evil.example/#@example.com", "evil.example"),
            ("http://0x7f.1/", "127.0.0.1"),
        ];
        for (url, host) in cases {
            assert_eq!(url_host(url).unwrap(), host);
        }
        for url in [
            r"https://example.com\@evil.example",
            "example.com/a",
            "file:///a",
            "https://exa\nmple.com",
        ] {
            assert!(url_host(url).is_err(), "{url}");
        }
        assert!(
            host_within("a.example.com", "Example.com")
                && !host_within("notexample.com", "example.com")
        );
    }
}
