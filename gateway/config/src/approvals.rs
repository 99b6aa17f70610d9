//! `[approvals]`.

use std::time::Duration;

use toolgate_policy::Approver;

use crate::HttpEndpoint;
use crate::endpoint::read_url;
use crate::field::Field;
use crate::table::Table;

#[derive(Debug, Clone)]
pub struct Approvals {
    /// How long a call is held for a decision.
    pub wait: Duration,
    /// How long a request stays open, and then how long its decision stays good.
    pub expire: Duration,
    /// Who may answer when the trust table asks. A rule names its own.
    pub approver: Approver,
    pub webhook: Option<HttpEndpoint>,
}

impl Default for Approvals {
    fn default() -> Self {
        // Clients give up on a call at 60 s.
        let (wait, expire) = (Duration::from_secs(45), Duration::from_secs(3600));
        Self { wait, expire, approver: Approver::Operator, webhook: None }
    }
}

impl Approvals {
    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let default = Self::default();
        let approver = |field: Field<'_>| field.one_of(&Approver::ALL, Approver::as_str);
        let approvals = Self {
            wait: table
                .take("wait")
                .and_then(|field| field.duration_from(Duration::ZERO))
                .unwrap_or(default.wait),
            expire: table.take("expire").and_then(Field::duration).unwrap_or(default.expire),
            approver: table.take("approver").and_then(approver).unwrap_or(default.approver),
            webhook: table.take("webhook").and_then(webhook),
        };
        table.finish(&[]);
        approvals
    }
}

fn webhook(field: Field<'_>) -> Option<HttpEndpoint> {
    let url = read_url(field)?;
    // For most chat services the URL is the credential.
    field.reader.keep_secret(&url.to_string());
    Some(HttpEndpoint { url, headers: http::HeaderMap::new(), ca_file: None })
}
