//! An HTTP address, and the headers to send there.

use std::fmt;
use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use toolgate_core::is_credential_name;

use crate::field::Field;
use crate::program::warn_of_bare_variable;
use crate::table::Table;

const OWN_HEADERS: [&str; 4] =
    ["connection", "content-length", "content-type", "transfer-encoding"];

#[derive(Clone, PartialEq, Eq)]
pub struct HttpEndpoint {
    pub url: Uri,
    pub headers: HeaderMap,
    /// Certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
}

// It holds credentials.
impl fmt::Debug for HttpEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HttpEndpoint(..)")
    }
}

/// `is_own` says which further headers the gateway sets itself.
pub fn read_headers(table: &Table<'_>, is_own: fn(&str) -> bool) -> HeaderMap {
    let header = |field: Field<'_>| {
        let Ok(name) = HeaderName::try_from(field.key.trim()) else {
            return field.reject("cannot name a header", "use letters, digits and `-`");
        };
        if OWN_HEADERS.contains(&name.as_str()) || is_own(name.as_str()) {
            return field.reject("is set by the gateway itself", "remove it");
        }
        let expanded = field.expanded()?;
        let text = expanded.text.trim();
        warn_of_bare_variable(field, text);
        expanded.inserted.iter().for_each(|inserted| field.reader.keep_secret(&inserted.text));
        if name == http::header::COOKIE {
            let cookies = text.split(';').filter_map(|cookie| cookie.split_once('='));
            cookies.for_each(|(_, value)| field.reader.keep_secret(value));
        } else if is_credential_name(field.key) {
            // Without its scheme, as in `Bearer TOKEN`.
            let scheme =
                text.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            field.reader.keep_secret(scheme.map_or(text, |(_, token)| token));
        }
        let Ok(mut value) = HeaderValue::try_from(text) else {
            return field.reject("holds a line break or control character", "remove it");
        };
        value.set_sensitive(true);
        Some((name, value))
    };
    table.fields().filter_map(header).collect()
}

pub(crate) fn read_url(field: Field<'_>) -> Option<Uri> {
    let expanded = field.expanded()?;
    let url = expanded.text.trim().parse::<Uri>().ok().filter(|url| {
        let has_bad_port = |authority: &http::uri::Authority| {
            authority.port().is_none() && !authority.as_str().ends_with(authority.host())
        };
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|a| !a.host().is_empty() && !has_bad_port(a))
    });
    let Some(url) = url else {
        return field.reject("is not an HTTP URL", r#"write it like "https://example.com/path""#);
    };
    if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        let help = r#"send it as `headers = { Authorization = "Basic ${CREDENTIAL}" }`"#;
        return field.reject("holds a user name or password", help);
    }
    let query = url.query().unwrap_or_default();
    let named = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(name, _)| is_credential_name(name));
    let inserted =
        expanded.inserted.iter().map(|part| part.text.as_str()).filter(|part| query.contains(part));
    for secret in named.map(|(_, value)| value).chain(inserted) {
        field.reader.keep_secret(secret);
        field.reader.keep_secret(&percent_encoding::percent_decode_str(secret).decode_utf8_lossy());
    }
    Some(url)
}
