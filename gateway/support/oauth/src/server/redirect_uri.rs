//! Which addresses a code may be sent to, and when two of them are the same.

use url::Url;

use crate::quoted;

const MAX_BYTES: usize = 512;
const LOOPBACK_ORIGINS: [&str; 3] = ["http://127.0.0.1", "http://localhost", "http://[::1]"];
/// Schemes that a browser runs, shows or fetches itself, or that wrap another address.
const BROWSER_SCHEMES: [&str; 14] = [
    "about",
    "blob",
    "chrome",
    "data",
    "file",
    "filesystem",
    "ftp",
    "intent",
    "jar",
    "javascript",
    "vbscript",
    "view-source",
    "ws",
    "wss",
];

/// Who receives what is sent to a redirect URI.
#[derive(Debug, PartialEq, Eq)]
pub enum Destination {
    /// Whichever program listens on that port of the person's own machine.
    Loopback,
    /// The site with this host.
    Site(String),
    /// Whichever program has claimed this scheme on the person's machine, as Cursor has `cursor`.
    App(String),
}

#[derive(Debug, thiserror::Error)]
#[error("the redirect URI {uri} {fault}")]
pub struct UnusableUri {
    uri: String,
    fault: &'static str,
}

impl Destination {
    pub fn of(uri: &str) -> Result<Self, UnusableUri> {
        let unusable = |fault| UnusableUri { uri: quoted(uri), fault };
        if uri.len() > MAX_BYTES {
            return Err(unusable("is longer than 512 bytes"));
        }
        // Parsers differ on backslashes and blanks, so the host shown might not be the one reached.
        if !uri.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\#*".contains(&byte)) {
            return Err(unusable("has a fragment, a wildcard or a character that needs encoding"));
        }
        let url = Url::parse(uri).map_err(|_| unusable("is not an absolute URI"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(unusable("has a user name"));
        }
        match (url.scheme(), url.host_str()) {
            ("http", _) if without_loopback_port(uri).is_some() => Ok(Self::Loopback),
            ("http", _) => Err(unusable("must be https, or on localhost, 127.0.0.1 or [::1]")),
            // Without its slashes, a browser would take it as a path on the gateway.
            ("https", Some(host)) if uri.starts_with("https://") => Ok(Self::Site(host.into())),
            ("https", _) => Err(unusable("must begin with https://")),
            (scheme, _) if BROWSER_SCHEMES.contains(&scheme) => {
                Err(unusable("has a scheme that belongs to no application"))
            }
            (scheme, _) => Ok(Self::App(scheme.into())),
        }
    }
}

/// The two must be the same text. Only a loopback port may differ, as a program takes whichever is
/// free (RFC 8252 section 7.3).
pub fn matches(registered: &str, requested: &str) -> bool {
    match without_loopback_port(registered) {
        Some(parts) => without_loopback_port(requested) == Some(parts),
        None => registered == requested,
    }
}

/// What stands before and after the port of a loopback URI. `None` for any other URI.
fn without_loopback_port(uri: &str) -> Option<(&'static str, &str)> {
    let (origin, rest) = LOOPBACK_ORIGINS
        .into_iter()
        .find_map(|origin| Some((origin, uri.strip_prefix(origin)?)))?;
    let rest = match rest.strip_prefix(':') {
        Some(port) => port.trim_start_matches(|c: char| c.is_ascii_digit()),
        None => rest,
    };
    (rest.is_empty() || rest.starts_with(['/', '?'])).then_some((origin, rest))
}
