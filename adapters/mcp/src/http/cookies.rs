//! Decides whose cookies a request carries.
//!
//! What a server sets before the first call belongs to the connection: often it is a balancer's
//! note of where the session lives. Such a connection is not stateless, so by default each
//! principal gets one of its own. Where principals share a connection all the same, what is set in
//! answer to one's call never goes with another's.

use std::sync::OnceLock;

use toolgate_http::{CookieJar, CookieJars};

#[derive(Default)]
pub struct Cookies {
    /// For the gateway's own requests.
    own: CookieJar,
    /// The gateway's own cookies as they were at the first call.
    opening: OnceLock<CookieJar>,
    principals: CookieJars,
}

impl Cookies {
    /// Whether the server has set cookies that every call on this connection carries.
    pub fn tie_calls(&self) -> bool {
        !self.opening.get().unwrap_or(&self.own).is_empty()
    }

    pub fn own(&self) -> &CookieJar {
        &self.own
    }

    pub fn of(&self, principal: &str, has_session: bool) -> CookieJar {
        self.principals.of(principal, || {
            let is_first = self.opening.get().is_none();
            let opening = self.opening.get_or_init(|| self.own.fork());
            // A session's first caller is mostly its only one. One jar then serves its calls and
            // the gateway's requests, so a cookie that the server replaces is replaced for both.
            if is_first && (has_session || !opening.is_empty()) {
                self.own.clone()
            } else {
                opening.fork()
            }
        })
    }
}
