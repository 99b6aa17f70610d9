//! The gateway's cookies. No script can read one, and no other site's form sends one.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use cookie::{Cookie, SameSite};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use toolgate_core::Digest;
use toolgate_ops::sessions::Realm;
use url::Url;

use super::Visit;

const TAG_CHARS: usize = 8;

/// Adds `cookies` to any that `response` sets itself.
pub fn with_cookies(response: impl IntoResponse, cookies: &HeaderMap) -> Response {
    let mut response = response.into_response();
    for (name, line) in cookies {
        response.headers_mut().append(name, line.clone());
    }
    response
}

impl Visit<'_> {
    /// The request's cookies for this gateway and realm, by their short names, the oldest first.
    pub(super) fn cookies(&self) -> Vec<(String, String)> {
        let prefix = self.cookie_prefix();
        let lines = self.head.headers.get_all(COOKIE).iter();
        // Another application on the host may have set a cookie that is not ASCII.
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let own = |cookie: Cookie<'_>| {
            Some((cookie.name().strip_prefix(&prefix)?.to_owned(), cookie.value().to_owned()))
        };
        lines.flat_map(Cookie::split_parse).flatten().filter_map(own).collect()
    }

    pub fn cookie(&self, name: &str) -> Option<String> {
        self.cookies().into_iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn set_cookie(&self, to: &mut HeaderMap, name: &str, value: &str, age: Duration) {
        let cookie = Cookie::build((format!("{}{name}", self.cookie_prefix()), value))
            .path(self.cookie_path())
            .http_only(true)
            .secure(self.is_https())
            // People come by links, and back from the provider, which `Strict` would leave out.
            .same_site(SameSite::Lax)
            .max_age(age.try_into().unwrap_or_default());
        if let Ok(mut line) = HeaderValue::try_from(cookie.to_string()) {
            line.set_sensitive(true);
            to.append(SET_COOKIE, line);
        }
    }

    pub fn remove_cookie(&self, to: &mut HeaderMap, name: &str) {
        self.set_cookie(to, name, "", Duration::ZERO);
    }

    /// Browsers do not keep the cookies of a host's ports apart. So the name says which listener a
    /// cookie is for, and which gateway, by a tag that all its replicas share.
    fn cookie_prefix(&self) -> String {
        // `__Host-` keeps a sibling domain from planting a cookie, and allows no path.
        let guard = match (self.is_https(), self.cookie_path() == "/") {
            (true, true) => "__Host-",
            (true, false) => "__Secure-",
            (false, _) => "",
        };
        let realm = match self.realm {
            Realm::Site => "site",
            Realm::Console => "console",
        };
        let mut tag = Digest::of(&self.service.store.seal().close("cookie1", "")).hex();
        tag.truncate(TAG_CHARS);
        format!("{guard}toolgate-{tag}-{realm}-")
    }

    fn cookie_path(&self) -> String {
        Url::parse(&self.base).map_or_else(|_| "/".into(), |base| base.path().to_owned())
    }

    fn is_https(&self) -> bool {
        self.base.starts_with("https:")
    }
}
