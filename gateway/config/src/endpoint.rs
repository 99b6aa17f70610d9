//! An HTTP address, and the headers to send there. Credentials in either are kept secret.

use std::fmt;
use std::path::PathBuf;

use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolgate_core::is_credential_name;

use crate::program::warn_of_bare_variable;
use crate::reader::types::{Deferred, TableOf, string_schema};
use crate::reader::{Expanded, Field, ValueType};

/// The headers that the gateway sets on every request.
const RESERVED_HEADERS: [&str; 4] =
    ["connection", "content-length", "content-type", "transfer-encoding"];

#[derive(Clone, PartialEq, Eq)]
pub struct HttpEndpoint {
    pub url: Uri,
    pub headers: HeaderMap,
    /// Certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
}

// The URL and the headers can hold credentials.
impl fmt::Debug for HttpEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HttpEndpoint(..)")
    }
}

/// A table of headers, whose entries go to [`read_headers`].
pub type Headers = TableOf<Expanded>;

/// `is_reserved` names further headers that the gateway sets itself on this kind of request.
pub fn read_headers(
    entries: Option<Vec<Deferred<'_, Expanded>>>,
    is_reserved: fn(&str) -> bool,
) -> HeaderMap {
    entries.into_iter().flatten().filter_map(|entry| read_header(&entry, is_reserved)).collect()
}

fn read_header(
    entry: &Deferred<'_, Expanded>,
    is_reserved: fn(&str) -> bool,
) -> Option<(HeaderName, HeaderValue)> {
    let field = entry.field;
    let Ok(name) = HeaderName::try_from(field.key.trim()) else {
        return field.reject("cannot name a header", "use letters, digits and `-`");
    };
    if RESERVED_HEADERS.contains(&name.as_str()) || is_reserved(name.as_str()) {
        return field.reject("is set by the gateway itself", "remove it");
    }
    let expanded = entry.read()?;
    let text = expanded.text.trim();
    warn_of_bare_variable(field, text);
    for inserted in &expanded.inserted {
        field.reader.keep_secret(&inserted.text);
    }
    if name == http::header::COOKIE {
        for (_, value) in text.split(';').filter_map(|cookie| cookie.split_once('=')) {
            field.reader.keep_secret(value);
        }
    } else if is_credential_name(field.key) {
        field.reader.keep_secret(without_auth_scheme(text));
    }
    let Ok(mut value) = HeaderValue::try_from(text) else {
        return field.reject("holds a line break or control character", "remove it");
    };
    value.set_sensitive(true);
    Some((name, value))
}

/// The token in a value such as `Bearer TOKEN`.
fn without_auth_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, token)) if scheme.chars().all(char::is_alphabetic) => token,
        _ => value,
    }
}

/// An HTTP or HTTPS URL without a user name or password.
impl ValueType<'_> for Uri {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let expanded = field.expanded()?;
        let Some(url) = expanded.text.trim().parse().ok().filter(is_http_url) else {
            let help = r#"write it like "https://example.com/path""#;
            return field.reject("is not an HTTP URL", help);
        };
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            let help = r#"send it as `headers = { Authorization = "Basic ${CREDENTIAL}" }`"#;
            return field.reject("holds a user name or password", help);
        }
        for secret in query_credentials(url.query().unwrap_or_default(), &expanded) {
            field.reader.keep_secret(secret);
            field.reader.keep_secret(&percent_decode_str(secret).decode_utf8_lossy());
        }
        Some(url)
    }

    fn schema() -> Value {
        string_schema()
    }
}

fn is_http_url(url: &Uri) -> bool {
    let is_usable = |authority: &Authority| {
        let has_bad_port =
            authority.port().is_none() && !authority.as_str().ends_with(authority.host());
        !authority.host().is_empty() && !has_bad_port
    };
    matches!(url.scheme_str(), Some("http" | "https")) && url.authority().is_some_and(is_usable)
}

/// The values of parameters that are named like credentials, and whatever a variable put in
/// `query`.
fn query_credentials<'a>(query: &'a str, url: &'a Expanded) -> impl Iterator<Item = &'a str> {
    let parameters = query.split('&').filter_map(|pair| pair.split_once('='));
    let named = parameters.filter(|(name, _)| is_credential_name(name)).map(|(_, value)| value);
    let inserted = url.inserted.iter().map(|part| part.text.as_str());
    named.chain(inserted.filter(|part| query.contains(part)))
}
