//! `[principals.NAME]`: who can call, and the groups that policies know them by.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use toolgate_policy::Principal;
use toolgate_wire::digest::sha256_hex;

use crate::field::Field;
use crate::table::Table;

/// The caller on stdio and the command line, and over HTTP where no other is configured.
pub const LOCAL_PRINCIPAL: &str = "local";

#[derive(Debug)]
pub struct Principals {
    by_name: BTreeMap<String, Arc<Principal>>,
    /// Looked up by digest, so the time that a lookup takes says nothing about a key.
    by_key_digest: HashMap<String, Arc<Principal>>,
}

impl Default for Principals {
    fn default() -> Self {
        let local = Principal { name: LOCAL_PRINCIPAL.into(), groups: Vec::new() };
        Self {
            by_name: [(local.name.clone(), Arc::new(local))].into(),
            by_key_digest: HashMap::new(),
        }
    }
}

impl Principals {
    pub(crate) fn read(table: &Table<'_>) -> Self {
        let mut all = Self::default();
        for (name, mut entry) in
            table.fields().filter_map(|field| Some((field.key, field.table()?)))
        {
            let groups = entry.take("groups").map(Field::names).unwrap_or_default();
            let principal = Arc::new(Principal { name: name.to_owned(), groups });
            let keys = [
                entry.take("key").map(|f| (f, plain_key(f))),
                entry.take("key_sha256").map(|f| (f, hashed_key(f))),
            ];
            for (field, digest) in keys.into_iter().flatten() {
                if digest
                    .and_then(|d| all.by_key_digest.insert(d, Arc::clone(&principal)))
                    .is_some()
                {
                    field.reject::<()>("is used twice", "give each principal one key of its own");
                }
            }
            entry.finish(&[]);
            all.by_name.insert(name.to_owned(), principal);
        }
        all
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Principal>> {
        self.by_name.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Principal> + Clone {
        self.by_name.values().map(Arc::as_ref)
    }

    /// Whether every caller is `local`, and needs no credential.
    pub fn is_open(&self) -> bool {
        self.by_name.len() == 1 && self.by_key_digest.is_empty()
    }

    /// Whose HTTP request this is. Once any principal or key is configured, every request needs one.
    pub fn authenticate(&self, key: Option<&str>) -> Option<&Arc<Principal>> {
        if self.is_open() {
            return self.named(LOCAL_PRINCIPAL);
        }
        self.by_key_digest.get(&sha256_hex(key?.as_bytes()))
    }
}

fn plain_key(field: Field<'_>) -> Option<String> {
    let key = field.word()?;
    field.reader.keep_secret(&key);
    if key.is_empty() {
        return field.reject("is empty", "give it a long random value");
    }
    Some(sha256_hex(key.as_bytes()))
}

fn hashed_key(field: Field<'_>) -> Option<String> {
    let digest = Some(field.word()?.to_lowercase());
    let digest =
        digest.filter(|digest| digest.len() == 64 && digest.chars().all(|c| c.is_ascii_hexdigit()));
    digest.or_else(|| {
        field.reject("is not 64 hex digits", "make it with `printf %s KEY | sha256sum`")
    })
}
