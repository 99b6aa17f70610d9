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
use crate::{CallerText, CallerValue};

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
    let entries = entries.into_iter().flatten();
    let headers = entries.filter_map(|entry| read_header(entry.field, is_reserved, &[]));
    split_headers(headers.collect()).0
}

/// [`read_headers`] for an upstream, whose headers can refer to the caller.
pub fn read_caller_headers(
    entries: Option<Vec<Deferred<'_, Expanded>>>,
    is_reserved: fn(&str) -> bool,
) -> Vec<(HeaderName, CallerText)> {
    let entries = entries.into_iter().flatten();
    entries.filter_map(|entry| read_header(entry.field, is_reserved, &CallerValue::ALL)).collect()
}

/// The headers that are the same for all callers, and the others.
pub fn split_headers(
    all: Vec<(HeaderName, CallerText)>,
) -> (HeaderMap, Vec<(HeaderName, CallerText)>) {
    let (constant, personal): (Vec<_>, _) = all.into_iter().partition(|(_, v)| v.is_constant());
    let constant = constant.into_iter();
    let constant =
        constant.filter_map(|(name, v)| Some((name, secret_header(&v.with_name(None))?)));
    (constant.collect(), personal)
}

/// `None` if `text` has a line break or a control character.
pub fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn read_header(
    field: Field<'_>,
    is_reserved: fn(&str) -> bool,
    allowed: &[CallerValue],
) -> Option<(HeaderName, CallerText)> {
    let Ok(name) = HeaderName::try_from(field.key.trim()) else {
        return field.reject("cannot name a header", "use letters, digits and `-`");
    };
    if RESERVED_HEADERS.contains(&name.as_str()) || is_reserved(name.as_str()) {
        return field.reject("is set by the gateway itself", "remove it");
    }
    let expanded = field.expanded_with(allowed)?;
    // Of `Bearer ${principal:token}`, only the space shows that `Bearer` is no credential.
    let is_whole = expanded.caller_values.is_empty();
    let text = if is_whole { expanded.text.trim() } else { expanded.text.trim_start() };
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
    if HeaderValue::try_from(text).is_err() {
        return field.reject("holds a line break or control character", "remove it");
    }
    Some((name, CallerText::of(&expanded)))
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
