//! A source's `principals` table: the credentials that it uses for one caller's calls.
//!
//! Once the table has an entry, a caller without one has no credentials at all, unless there is an
//! entry for `"*"`. Such a caller never falls back on the source's shared credentials.

use std::collections::BTreeMap;
use std::fmt;

use http::HeaderMap;

use crate::Gateway;
use crate::endpoint::{Headers, read_headers};
use crate::program::EnvVariables;
use crate::reader::types::{Deferred, TableOf};
use crate::reader::{Key, Keys, keys};

/// The entry for all principals that have none of their own.
const OTHERS: &str = "*";

keys! {
    /// One principal's credentials.
    pub struct OwnCredentialKeys<'a> {
        /// Variables, for a program.
        env: EnvVariables,
        /// Headers, for a URL.
        headers: Headers,
    }
}

/// One principal's headers and variables, which replace the shared ones of the same names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnCredentials {
    pub headers: HeaderMap,
    pub env: Vec<(String, String)>,
}

/// Credentials by the name of a principal.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PerPrincipal(BTreeMap<String, OwnCredentials>);

impl fmt::Debug for PerPrincipal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

/// How a source takes credentials: a program in its variables, and a service in headers.
#[derive(Clone, Copy)]
pub enum CredentialsIn {
    Env,
    Headers,
}

impl PerPrincipal {
    pub(crate) fn read<'a>(
        key: &Key<'a, TableOf<OwnCredentialKeys<'a>>>,
        taken_in: CredentialsIn,
        gateway: &Gateway,
    ) -> Self {
        let entries = key.read().into_iter().flatten();
        Self(entries.filter_map(|entry| read_entry(&entry, taken_in, gateway)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` for a principal who is left out, and so must not call with the shared credentials.
    pub fn of(&self, principal: &str) -> Option<OwnCredentials> {
        if self.is_empty() {
            return Some(OwnCredentials::default());
        }
        self.0.get(principal).or(self.0.get(OTHERS)).cloned()
    }
}

fn read_entry<'a>(
    entry: &Deferred<'a, OwnCredentialKeys<'a>>,
    taken_in: CredentialsIn,
    gateway: &Gateway,
) -> Option<(String, OwnCredentials)> {
    let keys = entry.read()?;
    let name = entry.field.key;
    let principals = &gateway.principals;
    // With an identity provider, any name can turn up.
    if name != OTHERS && principals.provider.is_none() && principals.named(name).is_none() {
        entry.field.report("is no principal", "correct it, or add it to gateway.toml");
    }
    let unusable = match taken_in {
        CredentialsIn::Env => keys.headers.field(),
        CredentialsIn::Headers => keys.env.field(),
    };
    if let Some(field) = unusable {
        let help = "a program takes `env`, and a URL takes `headers`";
        field.report("does not go with this source", help);
    }
    let credentials = OwnCredentials {
        env: keys.env.read().unwrap_or_default(),
        headers: read_headers(keys.headers.read(), |name| name.starts_with("mcp-")),
    };
    keys.check_keys();
    Some((name.to_owned(), credentials))
}
