//! Decides how a redirect may be followed, so that no write runs twice.
//!
//! | Status | A read | A write |
//! |---|---|---|
//! | 307, 308 | is repeated | is repeated: the server has not acted, and asks for that |
//! | 301 | is repeated | is repeated, unless it is a POST |
//! | 302, and 301 to a POST | is repeated | may have run, so its result is fetched with a GET |
//! | 303 | has its result fetched with a GET | the same |
//!
//! Clients never repeat a POST after 301 or 302, so servers also send those once they have acted.
//!
//! Some services write on a GET. Fetching the result of such a write could repeat it, so it is
//! never led back to its own path, and after 302 or 303 not to one that looks like it either.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, SET_COOKIE};
use http::response::Parts;
use http::{HeaderMap, Method, StatusCode};
use url::Url;

pub const MAX_REDIRECTS: usize = 10;

/// A redirect that can be followed.
pub struct Redirect {
    pub to: Url,
    pub next: NextRequest,
    /// The status says that the server has not acted on the request.
    pub is_unprocessed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NextRequest {
    /// The same method and body.
    Repeat,
    /// A GET without a body.
    FetchResult,
}

impl Redirect {
    /// Reads the response to a request for `from`. `None` if it is no redirect, or cannot be
    /// followed. The target may be on another origin, which the caller must check.
    pub fn read(from: &Url, method: &Method, is_read: bool, head: &Parts) -> Option<Self> {
        let is_unprocessed = match head.status.as_u16() {
            307 | 308 => true,
            301 => method != Method::POST,
            302 | 303 => false,
            _ => return None,
        };
        let to = target(from, &head.headers)?;
        let is_see_other = head.status == StatusCode::SEE_OTHER;
        let is_retrieval = matches!(*method, Method::GET | Method::HEAD);
        if is_retrieval && !is_read && has_same_path(&to, from) {
            return None;
        }
        let next = if is_unprocessed || (is_read && (is_retrieval || !is_see_other)) {
            NextRequest::Repeat
        } else if (is_see_other && !is_retrieval) || !ends_alike(&to, from) {
            NextRequest::FetchResult
        } else {
            // The address has probably moved. A GET there would pass for the result of a write
            // that never ran, or would be that write again.
            return None;
        };
        // A server that sets a cookie may want to see it at the same address. A 301 to itself has
        // moved nothing, and so does not show that a write has not run.
        let wants_cookie = head.headers.contains_key(SET_COOKIE)
            && (is_read || head.status != StatusCode::MOVED_PERMANENTLY);
        let is_futile = next == NextRequest::Repeat && to == *from && !wants_cookie;
        (!is_futile).then_some(Self { to, next, is_unprocessed })
    }

    /// Whether a GET of its target may be taken for one of `earlier`.
    pub fn resembles(&self, earlier: &Url) -> bool {
        ends_alike(&self.to, earlier)
    }

    /// Whether it leads to the path of `earlier`, with whatever query.
    pub fn returns_to(&self, earlier: &Url) -> bool {
        has_same_path(&self.to, earlier)
    }
}

/// Removes the headers that describe a body, for [`NextRequest::FetchResult`].
pub fn remove_body_headers(headers: &mut HeaderMap) {
    for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING] {
        headers.remove(name);
    }
}

fn target(from: &Url, headers: &HeaderMap) -> Option<Url> {
    let mut to = from.join(str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?).ok()?;
    to.set_fragment(None);
    // A server behind a proxy that ends TLS for it believes that it speaks plain HTTP.
    if from.scheme() == "https"
        && to.scheme() == "http"
        && to.host() == from.host()
        && to.port() == from.port()
    {
        to.set_scheme("https").ok()?;
    }
    let is_http = matches!(to.scheme(), "http" | "https");
    (is_http && to.username().is_empty() && to.password().is_none()).then_some(to)
}

fn has_same_path(one: &Url, other: &Url) -> bool {
    one.origin() == other.origin() && one.path() == other.path()
}

fn ends_alike(one: &Url, other: &Url) -> bool {
    last_segment(one).eq_ignore_ascii_case(last_segment(other))
}

/// Without parameters, such as the `;jsessionid=…` that Java's servers add.
fn last_segment(url: &Url) -> &str {
    let segment = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    segment.split(';').next().unwrap_or_default()
}
