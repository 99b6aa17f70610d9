//! A resource's URI as rules see it. Servers decode and resolve a URI, so rules judge what is left then.

use percent_encoding::percent_decode_str;
use url::Url;

pub struct Location {
    /// Without user, query and fragment.
    pub uri: String,
    /// All after the scheme; for `file:`, the file's path.
    pub path: String,
}

impl Location {
    /// Servers differ in what they make of `..` and of control characters, so no rule could judge such a URI.
    pub fn is_ambiguous(uri: &str) -> bool {
        let decoded = percent_decode_str(uri).decode_utf8_lossy();
        decoded.contains(char::is_control)
            || decoded.trim().split(['/', '\\', '?', '#', ':', '=', '&']).any(|step| step == "..")
    }

    pub fn of(uri: &str) -> Self {
        let parsed = Url::parse(uri).map(|mut url| {
            let _ = (url.set_password(None), url.set_username(""));
            String::from(url)
        });
        let uri = parsed.as_deref().unwrap_or(uri.trim());
        let (scheme, rest) = uri.split_once(':').unwrap_or(("", uri));
        let scheme = scheme.to_ascii_lowercase();
        let rest = percent_decode_str(rest.split(['?', '#']).next().unwrap_or_default())
            .decode_utf8_lossy()
            .replace('\\', "/");
        let (host, rest) = match rest.strip_prefix("//") {
            Some(rest) => {
                rest.split_once('/').map_or((Some(rest), ""), |(host, rest)| (Some(host), rest))
            }
            None => (None, &*rest),
        };
        let mut steps = Vec::new();
        for step in rest.split('/') {
            match step {
                "" | "." => {}
                ".." => _ = steps.pop(),
                name => steps.push(name),
            }
        }
        let (own, lead) = match host {
            _ if scheme == "file" => {
                (host.filter(|host| !host.eq_ignore_ascii_case("localhost")).or(Some("")), "//")
            }
            Some(_) => (host, "//"),
            None => (None, ""),
        };
        let path = Vec::from_iter(own.into_iter().chain(steps)).join("/");
        Self { uri: format!("{scheme}:{lead}{path}"), path }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_file_comes_to_one() {
        for uri in [
            "file:///a/.env",
            "FILE://localhost/a/x/../%2Eenv?v=1#top",
            "file:/a//./.e\nnv/",
            r"file:///a\b%2F..\.env",
        ] {
            let Location { uri: normal, path } = Location::of(uri);
            assert_eq!((&*normal, &*path), ("file:///a/.env", "/a/.env"), "{uri}");
        }
        for uri in ["db://@main/users", "db://ann:pw@main:/users", " DB://main/users "] {
            assert_eq!(Location::of(uri).uri, "db://main/users");
        }
        assert_eq!(Location::of("https:EXAMPLE.com:443/a").uri, "https://example.com/a");
        assert_eq!(
            (Location::of("db://main/users").path, Location::of("memo:a").uri),
            ("main/users".into(), "memo:a".into())
        );
    }
}
