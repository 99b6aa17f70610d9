//! `[principals.NAME]`: who can call, the groups that policies know them by, and their roles as operators.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use toolgate_core::{Digest, Identity, Proof, Provider};
use toolgate_policy::Principal;

use crate::Role;
use crate::field::Field;
use crate::table::Table;

/// The caller on stdio and the command line, and over HTTP where no other is configured.
pub const LOCAL_PRINCIPAL: &str = "local";

#[derive(Debug, Default)]
pub struct Account {
    pub principal: Arc<Principal>,
    pub role: Option<Role>,
    pub keys: Vec<Digest>,
    /// They open the admin API, and nothing else.
    pub admin_keys: Vec<Digest>,
    /// The file gives it a key that could not be read, as from a variable that is not set.
    pub has_unread_keys: bool,
    /// If it is confined, the only contracts that it can call under.
    pub agents: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct Principals {
    accounts: BTreeMap<String, Account>,
    /// Both kinds.
    by_key: HashMap<Digest, String>,
    pub provider: Option<Arc<Provider>>,
    is_open: bool,
}

impl Default for Principals {
    fn default() -> Self {
        let principal =
            Arc::new(Principal { name: LOCAL_PRINCIPAL.into(), ..Principal::default() });
        let accounts =
            [(LOCAL_PRINCIPAL.into(), Account { principal, ..Account::default() })].into();
        Self { accounts, by_key: HashMap::new(), provider: None, is_open: true }
    }
}

impl Principals {
    pub(crate) fn read(
        table: Option<Table<'_>>,
        provider: Option<Provider>,
        has_auth: bool,
    ) -> Self {
        let mut all =
            Self { provider: provider.map(Arc::new), is_open: !has_auth, ..Self::default() };
        let entries = table.into_iter().flat_map(|table| table.fields());
        for (name, mut entry) in entries.filter_map(|field| Some((field.key, field.table()?))) {
            let groups = entry.take("groups").map(Field::names).unwrap_or_default();
            let [plain, hashed, for_admin, role] =
                ["key", "key_sha256", "admin_key_sha256", "role"].map(|key| entry.take(key));
            let mut keys = all.add_keys(name, plain, plain_key);
            keys.extend(all.add_keys(name, hashed, hashed_key));
            let admin_keys = all.add_keys(name, for_admin, hashed_key);
            if let Some(field) = for_admin.filter(|_| role.is_none()) {
                field.reject::<()>(
                    "opens nothing without a `role`",
                    r#"add `role = "viewer"`, "approver" or "admin""#,
                );
            }
            let given = [plain, hashed, for_admin].into_iter().flatten();
            let given = given
                .map(|field| field.value().as_array().map_or(1, |all| all.len()))
                .sum::<usize>();
            let has_unread_keys = keys.len() + admin_keys.len() < given;
            let agents = entry.take("agents").map(Field::names);
            entry.finish(&[]);
            all.is_open &= name == LOCAL_PRINCIPAL && plain.is_none() && hashed.is_none();
            let (principal, role) = (
                Arc::new(Principal { name: name.to_owned(), groups, missing_groups_claim: None }),
                role.and_then(|field| field.one_of(&Role::ALL, Role::as_str)),
            );
            all.accounts.insert(
                name.to_owned(),
                Account { principal, role, keys, admin_keys, has_unread_keys, agents },
            );
        }
        all
    }

    fn add_keys(
        &mut self,
        name: &str,
        field: Option<Field<'_>>,
        read: fn(Field<'_>) -> Option<Digest>,
    ) -> Vec<Digest> {
        let keys = field
            .map(|field| field.each(|element| Some((element, read(element)?))))
            .unwrap_or_default();
        let mut add = |(element, digest): (Field<'_>, Digest)| match self
            .by_key
            .insert(digest, name.to_owned())
        {
            Some(_) => element.reject("is used twice", "give each principal keys of its own"),
            None => Some(digest),
        };
        keys.into_iter().filter_map(&mut add).collect()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Principal>> {
        self.account(name).map(|account| &account.principal)
    }

    pub fn account(&self, name: &str) -> Option<&Account> {
        self.accounts.get(name)
    }

    /// Whether it may call under this contract or, with `None`, under none.
    pub fn may_act_as(&self, principal: &str, agent: Option<&String>) -> bool {
        self.account(principal)
            .and_then(|own| own.agents.as_ref())
            .is_none_or(|own| agent.is_some_and(|agent| own.contains(agent)))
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

    /// Whose key this is, of either kind.
    pub fn holder(&self, key: &Digest) -> Option<&Account> {
        self.account(self.by_key.get(key)?)
    }

    /// `None` if the proof is not good, or is no longer.
    pub fn resolve(&self, Identity { name, proof }: &Identity) -> Option<Arc<Principal>> {
        let account = self.account(name);
        let is_good = match proof {
            Proof::Process => true,
            Proof::None => self.is_open,
            Proof::Key(key) => account?.keys.contains(key),
            // A provider must not be able to name its way into what a key or the machine's owner has.
            Proof::Token(_)
                if name == LOCAL_PRINCIPAL || account.is_some_and(|own| !own.keys.is_empty()) =>
            {
                false
            }
            Proof::Token(token) => {
                self.provider.as_ref().filter(|provider| **provider == token.provider)?;
                let groups = account
                    .into_iter()
                    .flat_map(|own| &own.principal.groups)
                    .chain(token.groups.iter().flatten());
                return Some(Arc::new(Principal {
                    name: name.clone(),
                    groups: groups.cloned().collect(),
                    missing_groups_claim: token
                        .groups
                        .is_none()
                        .then(|| token.provider.groups_claim.clone()),
                }));
            }
        };
        account.filter(|_| is_good).map(|account| Arc::clone(&account.principal))
    }
}

fn plain_key(field: Field<'_>) -> Option<Digest> {
    let key = field.word()?;
    field.reader.keep_secret(&key);
    if key.is_empty() {
        return field.reject("is empty", "give it a long random value");
    }
    Some(Digest::of(&key))
}

fn hashed_key(field: Field<'_>) -> Option<Digest> {
    let digest = hex::decode(field.word()?).ok().and_then(|bytes| bytes.try_into().ok());
    digest.map(Digest).or_else(|| {
        field.reject("is not 64 hex digits", "make it with `printf %s KEY | sha256sum`")
    })
}
