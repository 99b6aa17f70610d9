//! `[auth.clients]`: how MCP clients sign in, where the gateway is their authorization server.

use std::time::Duration;

use crate::reader::types::{List, Time, Word};
use crate::reader::{Keys, defaults, keys};

keys! {
    /// How MCP clients sign in, where the gateway is their authorization server.
    pub struct ClientKeys<'a> {
        /// How long an access token lasts.
        token_lifetime: Time<1000, 1> = Duration::from_secs(15 * 60),
        /// How long a client stays signed in without a refresh.
        idle_lifetime: Time<1000, 365> = Duration::from_secs(30 * 24 * 3600),
        /// How long a client stays signed in if the provider gives no refresh token.
        fixed_lifetime: Time<1000, 30> = Duration::from_secs(12 * 3600),
        /// How long a refresh token that has been used still gets the same answer.
        refresh_grace: Time<0, 1> = Duration::from_secs(60),
        /// Whether a client can name itself by the URL of a client ID metadata document.
        metadata_documents: bool = true,
        /// Private hosts that such a document may be fetched from.
        allow_hosts: List<Word>,
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClientSettings {
    pub token_lifetime: Duration,
    pub idle_lifetime: Duration,
    pub fixed_lifetime: Duration,
    /// Zero if a refresh token is never taken twice.
    pub refresh_grace: Duration,
    pub takes_metadata_documents: bool,
    /// In lower case.
    pub allow_hosts: Vec<String>,
}

impl Default for ClientSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl ClientSettings {
    pub(crate) fn read(keys: ClientKeys<'_>) -> Self {
        let allow_hosts = keys.allow_hosts.read().unwrap_or_default();
        let settings = Self {
            token_lifetime: keys.token_lifetime.read(),
            idle_lifetime: keys.idle_lifetime.read(),
            fixed_lifetime: keys.fixed_lifetime.read(),
            refresh_grace: keys.refresh_grace.read(),
            takes_metadata_documents: keys.metadata_documents.read(),
            allow_hosts: allow_hosts.iter().map(|host| host.to_lowercase()).collect(),
        };
        keys.check_keys();
        settings
    }
}
