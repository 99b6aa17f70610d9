//! `[approvals]`: how long calls wait for a person, and who is told.

use std::time::Duration;

use http::Uri;
use toolgate_policy::{Approver, GrantLimit};

use crate::HttpEndpoint;
use crate::reader::types::{OneOf, Time};
use crate::reader::{Keys, defaults, keys};

/// Clients give up on a call at 60 s.
const DEFAULT_WAIT: Duration = Duration::from_secs(45);

keys! {
    /// Calls that need a person's approval.
    pub struct ApprovalKeys<'a> {
        /// How long a call is held for a decision.
        wait: Time<0> = DEFAULT_WAIT,
        /// How long a request stays open, and then how long its approval stays good.
        expire: Time = Duration::from_secs(3600),
        /// Who may answer when a namespace's trust asks.
        approver: OneOf<Approver> = Approver::Operator,
        /// The widest approval when a namespace's trust or the guard asks. By default "always".
        max_grant: GrantLimit,
        /// Show a desktop notification when a local client cannot ask its user.
        notify: bool = true,
        /// A URL that is told of each new request.
        webhook: Uri,
    }
}

#[derive(Debug, Clone)]
pub struct Approvals {
    /// How long a call is held for a decision.
    pub wait: Duration,
    /// How long a request stays open, and then how long its decision stays good.
    pub expire: Duration,
    /// Who may answer when the trust table asks. A rule names its own approver.
    pub approver: Approver,
    /// The widest approval when the trust table or the guard asks. A rule names its own.
    pub max_grant: GrantLimit,
    pub notify: bool,
    pub webhook: Option<HttpEndpoint>,
}

impl Default for Approvals {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl Approvals {
    pub(crate) fn read(keys: ApprovalKeys<'_>) -> Self {
        let approvals = Self {
            wait: keys.wait.read(),
            expire: keys.expire.read(),
            approver: keys.approver.read(),
            max_grant: keys.max_grant.read().unwrap_or_default(),
            notify: keys.notify.read(),
            webhook: keys.webhook.read().map(|url| {
                // For most chat services the URL is the credential.
                keys.table.reader.keep_secret(&url.to_string());
                HttpEndpoint { url, headers: http::HeaderMap::new(), ca_file: None }
            }),
        };
        keys.check_keys();
        approvals
    }
}
