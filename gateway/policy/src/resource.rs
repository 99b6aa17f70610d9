//! Normalises a resource's URI for rules. Servers decode a URI and resolve its dot segments, so
//! rules are matched against the result of that, not against the client's spelling.

use percent_encoding::percent_decode_str;
use url::Url;

/// A resource's URI, normalised.
pub struct Location {
    /// The URI without user, query and fragment.
    pub uri: String,
    /// Everything after the scheme; for `file:`, the file's path.
    pub path: String,
}

impl Location {
    /// Whether `uri` has `..` or a control character. Servers differ in what they make of those, so
    /// no rule could judge such a URI.
    pub fn is_ambiguous(uri: &str) -> bool {
        let decoded = percent_decode_str(uri).decode_utf8_lossy();
        decoded.contains(char::is_control)
            || decoded.trim().split(['/', '\\', '?', '#', ':', '=', '&']).any(|step| step == "..")
    }

    pub fn of(uri: &str) -> Self {
        let parsed = Url::parse(uri).map(|mut url| {
            // These fail only for a URL that cannot have a user.
            let _ = url.set_password(None);
            let _ = url.set_username("");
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
        let host = match host {
            Some(host) if scheme == "file" && host.eq_ignore_ascii_case("localhost") => Some(""),
            None if scheme == "file" => Some(""),
            host => host,
        };
        let slashes = if host.is_some() { "//" } else { "" };
        let path = Vec::from_iter(host.into_iter().chain(steps)).join("/");
        Self { uri: format!("{scheme}:{slashes}{path}"), path }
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
        assert_eq!(Location::of("db://main/users").path, "main/users");
        assert_eq!(Location::of("memo:a").uri, "memo:a");
    }
}
