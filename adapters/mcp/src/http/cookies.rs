//! Decides whose cookies a request carries.
//!
//! What a server sets before the first call belongs to the connection: often it is a balancer's
//! note of where the session lives. Such a connection is not stateless, so by default each
//! principal gets one of its own. Where principals share a connection all the same, what is set in
//! answer to one's call never goes with another's.

use std::sync::OnceLock;

use toolgate_adapter::SendOutcome;
use toolgate_core::cpu_bound;
use toolgate_http::{CookieJar, CookieJars};
use toolgate_wire::result::ToolResult;
use toolgate_wire::rpc::RpcError;

pub struct Cookies {
    /// For the gateway's own requests.
    own: CookieJar,
    /// The gateway's own cookies as they were at the first call.
    opening: OnceLock<CookieJar>,
    principals: CookieJars,
}

impl Cookies {
    pub fn new(own: CookieJar) -> Self {
        Self { own, opening: OnceLock::new(), principals: CookieJars::default() }
    }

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

/// Removes the cookies of `jar` from an answer that is an error. A result keeps them, since a value
/// such as a user's id or a CSRF token is often both a cookie and what was asked for.
pub fn redact_error(outcome: SendOutcome, jar: &CookieJar) -> SendOutcome {
    let is_error = |result: &str| ToolResult::parse(result).is_ok_and(|result| result.is_error());
    match outcome {
        SendOutcome::Answered(Err(RpcError { code, message, data })) => {
            let secrets = jar.secrets();
            let message = secrets.redact(&message).into_owned();
            let data = data.map(|data| secrets.redact_json(data));
            SendOutcome::Answered(Err(RpcError { code, message, data }))
        }
        SendOutcome::Answered(Ok(result))
            if jar.has_been_used() && cpu_bound(result.len(), || is_error(&result)) =>
        {
            let redacted = cpu_bound(result.len(), || jar.secrets().redact_json(result));
            SendOutcome::Answered(Ok(redacted))
        }
        outcome => outcome,
    }
}
