//! What a child inherits. Clients hand the gateway their whole environment, API keys included.

use std::ffi::OsString;

/// Enough to find programs, write caches, and reach a package registry from behind a firewall.
const BASELINE: [&str; 15] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// The variables that are `chosen`, or else the usual ones.
pub fn inherited(chosen: Option<&[String]>) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(move |(name, value)| {
        if let Some(chosen) = chosen {
            return chosen.iter().any(|known| name == known.as_str());
        }
        let is_proxy = PROXIES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy));
        let has_password = value.as_encoded_bytes().contains(&b'@');
        BASELINE.iter().any(|known| name == known) || (is_proxy && !has_password)
    })
}
