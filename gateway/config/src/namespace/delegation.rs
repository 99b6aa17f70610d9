//! What a source does differently for each caller: its `principals` table, and its references to
//! the caller.
//!
//! Once the table has an entry, a caller without one has no credentials at all, unless there is an
//! entry for `"*"`. Such a caller never falls back on the source's shared credentials, and nor does
//! one whose entry cannot be used.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use http::{HeaderName, Uri};

use crate::endpoint::{Headers, read_caller_headers};
use crate::namespace::account::server_name;
use crate::program::{EnvVariables, FOR_SERVERS, option_value, read_variables};
use crate::reader::types::{Deferred, TableOf};
use crate::reader::{Key, Keys, Table, keys};
use crate::{CallerText, CallerValue, Diagnostic, Gateway};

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

/// The headers, variables and arguments that replace the shared ones in a caller's calls.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CallerSettings {
    pub headers: Vec<(HeaderName, CallerText)>,
    pub env: Vec<(String, CallerText)>,
    /// Each with its index among the program's arguments.
    pub args: Vec<(usize, CallerText)>,
}

/// A path with `${principal}` in it, as one caller has it and as the gateway itself does.
pub struct OwnPath {
    pub of_caller: String,
    pub of_gateway: String,
}

impl CallerSettings {
    pub fn uses(&self, value: CallerValue) -> bool {
        let headers = self.headers.iter().map(|(_, text)| text);
        let env = self.env.iter().map(|(_, text)| text);
        let args = self.args.iter().map(|(_, text)| text);
        headers.chain(env).chain(args).any(|text| text.uses(value))
    }

    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.env.is_empty() && self.args.is_empty()
    }

    pub fn sets_header(&self, name: &HeaderName) -> bool {
        self.headers.iter().any(|(own, _)| own == name)
    }

    /// The absolute paths among the arguments and variables that have the caller's name in them.
    pub fn own_paths(&self, principal: &str) -> Vec<OwnPath> {
        let args = self.args.iter().map(|(_, text)| text);
        let texts = args.chain(self.env.iter().map(|(_, text)| text));
        let path = |text: &CallerText| {
            let of_caller = option_value(&text.with_name(Some(principal))).to_owned();
            let of_gateway = option_value(&text.with_name(None)).to_owned();
            let is_own_path = of_caller.starts_with('/') && of_caller != of_gateway;
            is_own_path.then_some(OwnPath { of_caller, of_gateway })
        };
        texts.filter_map(path).collect()
    }

    /// These, and those of `common` that they do not replace.
    fn over(mut self, common: &Self) -> Self {
        let mut rest = common.clone();
        rest.headers.retain(|(name, _)| !self.sets_header(name));
        rest.env.retain(|(name, _)| self.env.iter().all(|(own, _)| own != name));
        self.headers.extend(rest.headers);
        self.env.extend(rest.env);
        Self { args: rest.args, ..self }
    }
}

/// Why a caller cannot use a source. It continues a sentence that begins with the upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoCredential {
    #[error("has no credential for you")]
    LeftOut,
    #[error(
        "has a credential for you that cannot be read, and `toolgate check` tells an operator why"
    )]
    Unreadable,
}

/// What `${principal:jwt}` is made with.
#[derive(Clone, PartialEq, Eq)]
pub struct Signing {
    pub issuer: String,
    pub audience: String,
    /// The signing key is derived from it.
    pub secret: String,
}

#[derive(Clone, Default)]
pub struct PerPrincipal {
    /// The source's own settings that refer to the caller.
    pub common: Arc<CallerSettings>,
    /// By the name of a principal, with `common` merged in. `None` for one that cannot be used.
    entries: BTreeMap<String, Option<Arc<CallerSettings>>>,
    pub signing: Option<Signing>,
}

/// Entries are left out of the comparison. Each call looks its own up afresh, so a change to one
/// need not restart the upstream for everyone else.
impl PartialEq for PerPrincipal {
    fn eq(&self, other: &Self) -> bool {
        self.common == other.common
            && self.signing == other.signing
            && self.has_entries() == other.has_entries()
    }
}

impl Eq for PerPrincipal {}

impl fmt::Debug for PerPrincipal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.keys()).finish()
    }
}

/// How a source takes credentials: a program in its variables, and a service in headers.
#[derive(Clone, Copy)]
pub enum CredentialsIn<'a> {
    ServerEnv,
    CommandEnv,
    /// With the service's URL, if the configuration names it.
    Headers(Option<&'a Uri>),
}

impl PerPrincipal {
    /// `source` is the table that `key` and the `common` settings are in.
    pub(crate) fn read<'a>(
        source: Table<'a>,
        key: &Key<'a, TableOf<OwnCredentialKeys<'a>>>,
        common: CallerSettings,
        taken_in: CredentialsIn<'_>,
        gateway: &Gateway,
    ) -> Self {
        let mut entries = BTreeMap::new();
        for entry in key.read().into_iter().flatten() {
            let own = read_entry(&entry, taken_in, gateway);
            entries.insert(entry.field.key.to_owned(), own.map(|own| Arc::new(own.over(&common))));
        }
        let mut all = Self { common: Arc::new(common), entries, signing: None };
        if all.uses(CallerValue::SignedToken) {
            all.signing = read_signing(source, taken_in, gateway);
        }
        all
    }

    /// Whether all callers are alike to the source.
    pub fn is_empty(&self) -> bool {
        !self.has_entries() && self.common.is_empty()
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Whether any caller's settings have `value` in them.
    pub fn uses(&self, value: CallerValue) -> bool {
        self.entries.values().flatten().chain([&self.common]).any(|own| own.uses(value))
    }

    pub fn of(&self, principal: &str) -> Result<&Arc<CallerSettings>, NoCredential> {
        if !self.has_entries() {
            return Ok(&self.common);
        }
        let entry = self.entries.get(principal).or(self.entries.get(OTHERS));
        entry.ok_or(NoCredential::LeftOut)?.as_ref().ok_or(NoCredential::Unreadable)
    }
}

fn read_entry<'a>(
    entry: &Deferred<'a, OwnCredentialKeys<'a>>,
    taken_in: CredentialsIn<'_>,
    gateway: &Gateway,
) -> Option<CallerSettings> {
    let keys = entry.read()?;
    let name = entry.field.key;
    let reader = entry.field.reader;
    let principals = &gateway.principals;
    // With an identity provider, any name can turn up. Without, the principal may just have left.
    if name != OTHERS && principals.provider.is_none() && principals.named(name).is_none() {
        let warning = Diagnostic::warning(format!("`{name}` is no principal"));
        let help = "correct it, remove it, or add it to gateway.toml";
        reader.report(warning.at(&entry.field.place()).help(help));
    }
    let (unusable, in_variables) = match taken_in {
        CredentialsIn::ServerEnv => (keys.headers.field(), FOR_SERVERS),
        CredentialsIn::CommandEnv => (keys.headers.field(), CallerValue::ALL.as_slice()),
        CredentialsIn::Headers(_) => (keys.env.field(), FOR_SERVERS),
    };
    if let Some(field) = unusable {
        let help = "a program takes `env`, and a URL takes `headers`";
        field.report("does not go with this source", help);
    }
    let env = keys.env.read();
    let headers = keys.headers.read();
    keys.check_keys();
    reader.in_isolation(|| CallerSettings {
        env: read_variables(env, in_variables),
        headers: read_caller_headers(headers, |name| name.starts_with("mcp-")),
        args: Vec::new(),
    })
}

fn read_signing(
    source: Table<'_>,
    taken_in: CredentialsIn<'_>,
    gateway: &Gateway,
) -> Option<Signing> {
    if !gateway.stores.has_encryption_key {
        let problem = Diagnostic::error("`${principal:jwt}` needs a key to sign with");
        source.report(problem.help("set `encryption_key` in `[store]` of gateway.toml"));
    }
    let secret = gateway.stores.encryption_keys.first()?;
    let audience = match taken_in {
        CredentialsIn::Headers(Some(url)) => server_name(url),
        _ => source.reader.path().file_stem()?.to_string_lossy().into_owned(),
    };
    let issuer = gateway.network.base().unwrap_or("toolgate").to_owned();
    Some(Signing { issuer, audience, secret: secret.clone() })
}
