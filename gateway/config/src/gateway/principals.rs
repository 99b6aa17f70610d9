//! `[principals.NAME]`: who can call, the groups that policies know them by, and their roles as
//! operators.
//!
//! A gateway is open, and takes every caller for `local`, only while nothing hints at
//! authentication. `[auth]`, a key, or any principal but `local` closes it, even if that setting
//! has an error.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use toolgate_core::{BearerToken, Digest, Holder, Identity, Proof, Provider};
use toolgate_policy::Principal;

use crate::Role;
use crate::reader::types::{Deferred, List, Name, OneOf, string_schema};
use crate::reader::{Field, Key, Keys, ValueType, keys};

/// The caller on stdio and the command line, and over HTTP where no other is configured.
pub const LOCAL_PRINCIPAL: &str = "local";

keys! {
    /// A caller.
    pub struct PrincipalKeys<'a> {
        /// The groups that policies know the caller by.
        groups: List<Name>,
        /// The caller's bearer key, or several.
        key: List<Deferred<'a, PlainKey>>,
        /// The SHA-256 of the caller's key in hex, or several.
        key_sha256: List<Deferred<'a, HashedKey>>,
        /// The SHA-256 of the caller's key to the admin API in hex, or several.
        admin_key_sha256: List<Deferred<'a, HashedKey>>,
        /// What the caller may do in the admin API.
        role: OneOf<Role>,
        /// The only contracts that the caller can call under.
        agents: List<Name>,
    }
}

/// A principal, with its credentials and what it may do.
#[derive(Debug, Default)]
pub struct Account {
    pub principal: Arc<Principal>,
    pub role: Option<Role>,
    pub keys: Vec<Digest>,
    /// Keys that open the admin API, and nothing else.
    pub admin_keys: Vec<Digest>,
    /// The file gives the principal a key that could not be read, as from a variable that is not
    /// set.
    pub has_unread_keys: bool,
    /// The only contracts that the principal can call under. `None` if it is not confined.
    pub agents: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct Principals {
    accounts: BTreeMap<String, Account>,
    /// The name of each key's holder, for caller keys and admin keys alike.
    holders: HashMap<Digest, String>,
    pub provider: Option<Arc<Provider>>,
    is_open: bool,
}

impl Default for Principals {
    fn default() -> Self {
        let principal =
            Arc::new(Principal { name: LOCAL_PRINCIPAL.into(), ..Principal::default() });
        let accounts =
            [(LOCAL_PRINCIPAL.into(), Account { principal, ..Account::default() })].into();
        Self { accounts, holders: HashMap::new(), provider: None, is_open: true }
    }
}

impl Principals {
    pub fn named(&self, name: &str) -> Option<&Arc<Principal>> {
        self.account(name).map(|account| &account.principal)
    }

    pub fn account(&self, name: &str) -> Option<&Account> {
        self.accounts.get(name)
    }

    /// Whether `principal` may call under the contract `agent` or, with `None`, under no contract.
    pub fn may_act_as(&self, principal: &str, agent: Option<&String>) -> bool {
        self.account(principal)
            .and_then(|account| account.agents.as_ref())
            .is_none_or(|allowed| agent.is_some_and(|agent| allowed.contains(agent)))
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> + Clone {
        self.accounts.values()
    }

    pub fn all(&self) -> impl Iterator<Item = &Principal> + Clone {
        self.accounts().map(|account| &*account.principal)
    }

    /// Whether every caller is `local`, and needs no credential.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether more than one principal can call over HTTP.
    pub fn has_several_callers(&self) -> bool {
        self.provider.is_some()
            || self.accounts().filter(|account| !account.keys.is_empty()).nth(1).is_some()
    }

    /// Whose share of the gateway's pools `caller` takes from. `stdio` and the command line serve
    /// one principal, whoever else is configured.
    pub fn pool_holder(&self, caller: &Identity) -> Holder {
        if matches!(caller.proof, Proof::Process) || !self.has_several_callers() {
            return Holder::Sole;
        }
        Holder::Named(caller.name.as_str().into())
    }

    /// The account that has `key`, as a caller key or an admin key.
    pub fn holder(&self, key: &Digest) -> Option<&Account> {
        self.account(self.holders.get(key)?)
    }

    /// The principal that an identity proves. `None` if this configuration does not accept the
    /// proof.
    pub fn resolve(&self, Identity { name, proof }: &Identity) -> Option<Arc<Principal>> {
        let is_accepted = match proof {
            Proof::Process => true,
            Proof::None => self.is_open,
            Proof::Key(key) => self.account(name)?.keys.contains(key),
            Proof::Token(token) => return self.resolve_token(name, token),
            Proof::Assumed(groups) => return self.assume(name, groups.as_deref()),
        };
        if is_accepted { self.named(name).cloned() } else { None }
    }

    fn resolve_token(&self, name: &str, token: &BearerToken) -> Option<Arc<Principal>> {
        if self.provider.as_ref() != Some(&token.provider) {
            return None;
        }
        self.provider_user(name, token.groups.as_deref())
    }

    /// Also a principal that has a key, to try how it would fare in further `groups`.
    fn assume(&self, name: &str, groups: Option<&[String]>) -> Option<Arc<Principal>> {
        self.provider_user(name, groups).or_else(|| {
            let mut principal = Principal::clone(self.named(name)?);
            principal.groups.extend(groups?.iter().cloned());
            Some(Arc::new(principal))
        })
    }

    /// The principal that the provider knows as `name`, in `groups` if it says which. `None`
    /// without a provider, or if the name is not the provider's to give.
    pub fn provider_user(&self, name: &str, groups: Option<&[String]>) -> Option<Arc<Principal>> {
        let provider = self.provider.as_ref()?;
        let account = self.account(name);
        // A provider must not be able to name its way into what a key or the machine's owner has.
        if name == LOCAL_PRINCIPAL || account.is_some_and(|account| !account.keys.is_empty()) {
            return None;
        }
        let configured_groups = account.into_iter().flat_map(|account| &account.principal.groups);
        Some(Arc::new(Principal {
            name: name.to_owned(),
            groups: configured_groups.chain(groups.into_iter().flatten()).cloned().collect(),
            missing_groups_claim: groups.is_none().then(|| provider.groups_claim.clone()),
        }))
    }

    /// `has_auth` without a `provider` means that `[auth]` is there and has errors.
    pub(crate) fn read<'a>(
        entries: Option<Vec<Deferred<'a, PrincipalKeys<'a>>>>,
        provider: Option<Provider>,
        has_auth: bool,
    ) -> Self {
        let mut principals =
            Self { provider: provider.map(Arc::new), is_open: !has_auth, ..Self::default() };
        for entry in entries.into_iter().flatten() {
            if let Some(keys) = entry.read() {
                principals.read_account(entry.field.key, &keys);
            }
        }
        principals
    }

    fn read_account(&mut self, name: &str, table: &PrincipalKeys<'_>) {
        let groups = table.groups.read().unwrap_or_default();
        let mut keys = self.register_keys(name, &table.key);
        keys.extend(self.register_keys(name, &table.key_sha256));
        let admin_keys = self.register_keys(name, &table.admin_key_sha256);
        if !table.role.is_given() {
            let help = r#"add `role = "viewer"`, "approver" or "admin""#;
            table.admin_key_sha256.report("opens nothing without a `role`", help);
        }
        let key_lists =
            [table.key.field(), table.key_sha256.field(), table.admin_key_sha256.field()];
        let length = |list: Field<'_>| list.value().as_array().map_or(1, |array| array.len());
        let keys_written: usize = key_lists.into_iter().flatten().map(length).sum();
        let agents = table.agents.read();
        table.check_keys();

        if name != LOCAL_PRINCIPAL || table.key.is_given() || table.key_sha256.is_given() {
            self.is_open = false;
        }
        let principal = Principal { name: name.to_owned(), groups, missing_groups_claim: None };
        let account = Account {
            principal: Arc::new(principal),
            role: table.role.read(),
            has_unread_keys: keys.len() + admin_keys.len() < keys_written,
            keys,
            admin_keys,
            agents,
        };
        self.accounts.insert(name.to_owned(), account);
    }

    /// Reads a list of `holder`'s keys, and returns those that no other list has.
    fn register_keys<'a, T: ValueType<'a, Value = Digest>>(
        &mut self,
        holder: &str,
        list: &Key<'a, List<Deferred<'a, T>>>,
    ) -> Vec<Digest> {
        let elements = list.read().into_iter().flatten();
        let readable: Vec<_> = elements.filter_map(|key| Some((key.field, key.read()?))).collect();
        let register = |(field, digest): (Field<'_>, Digest)| {
            if self.holders.insert(digest, holder.to_owned()).is_some() {
                return field.reject("is used twice", "give each principal keys of its own");
            }
            Some(digest)
        };
        readable.into_iter().filter_map(register).collect()
    }
}

/// A bearer key, of which only the digest is kept.
pub struct PlainKey;

impl ValueType<'_> for PlainKey {
    type Value = Digest;

    fn read(field: Field<'_>) -> Option<Digest> {
        let key = field.word()?;
        field.reader.keep_secret(&key);
        if key.is_empty() {
            return field.reject("is empty", "give it a long random value");
        }
        Some(Digest::of(&key))
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// The SHA-256 of a bearer key, in hex.
pub struct HashedKey;

impl ValueType<'_> for HashedKey {
    type Value = Digest;

    fn read(field: Field<'_>) -> Option<Digest> {
        let digest = hex::decode(field.word()?).ok().and_then(|bytes| bytes.try_into().ok());
        digest.map(Digest).or_else(|| {
            field.reject("is not 64 hex digits", "make it with `printf %s KEY | sha256sum`")
        })
    }

    fn schema() -> Value {
        string_schema()
    }
}
