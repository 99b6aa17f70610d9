//! What lets an upstream be called in one principal's own name.

use std::sync::Arc;

use parking_lot::Mutex;
use toolgate_config::CallerSettings;

#[derive(Default)]
pub struct Delegation {
    pub principal: String,
    /// The principal's own headers, variables and arguments, each in place of the shared one.
    pub settings: Arc<CallerSettings>,
    /// The token that the principal has pasted, if the `settings` need one.
    pub pasted_token: Option<Arc<str>>,
    /// The groups that the principal had in their latest call.
    pub groups: Mutex<Vec<String>>,
    /// The token of the principal's latest call. It is only for exchanging, and must never reach
    /// the upstream.
    pub subject: Mutex<Option<Arc<str>>>,
}

impl Delegation {
    pub fn named(principal: &str) -> Self {
        Self { principal: principal.to_owned(), ..Self::default() }
    }

    /// Whether a connection that was made with this will do for a call with `later`.
    pub fn connects_like(&self, later: &Self) -> bool {
        self.settings == later.settings && self.pasted_token == later.pasted_token
    }

    /// Takes over what may differ from one of the principal's calls to the next.
    pub fn catch_up(&self, later: &Self) {
        let subject = later.subject.lock().clone();
        *self.subject.lock() = subject;
        let groups = later.groups.lock().clone();
        *self.groups.lock() = groups;
    }
}
