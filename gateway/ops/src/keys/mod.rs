//! Making, listing and revoking the keys of callers and operators.
//!
//! `gateway.toml` gets only a key's hash. A revocation goes to the store first and to the file
//! second: the store has the last word, so it holds for every replica, whatever their files say.

mod file;

use std::io;
use std::path::PathBuf;

use serde_json::json;
use toml_edit::TableLike;
use toolgate_config::{Account, Config, LOCAL_PRINCIPAL, Role};
use toolgate_core::{Digest, Event, cpu_heavy};
use toolgate_engine::SUSPENSION_DELAY;
use toolgate_store::{Store, StoreError};

use crate::Operator;

/// How many digits of a key's hash tell it from its principal's others.
const ID_DIGITS: usize = 8;
const PLAIN_KEYS: &str = "key";
const AGENT_HASHES: &str = "key_sha256";
const OPERATOR_HASHES: &str = "admin_key_sha256";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Invalid(#[from] InvalidKeyRequest),
    #[error(
        "`{0}` has no such key; `toolgate keys list` shows them. One that was taken out by hand \
         works until the files reload, which `toolgate check` must pass for"
    )]
    NoSuchKey(String),
    #[error(
        "nothing was revoked, as a key of `{0}` cannot be read here; set the variable that \
         `toolgate check` names, or run `toolgate suspend principal {0}`"
    )]
    Unreadable(String),
    #[error("cannot make a key: {0}")]
    NoRandomness(io::Error),
    #[error("cannot change {}: {source}", file.display())]
    NotEdited { file: PathBuf, source: io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why a key cannot be made as it was asked for.
#[derive(Debug, thiserror::Error)]
pub enum InvalidKeyRequest {
    #[error("{0:?} cannot name a principal or a group; use letters, digits and `-_.:/@`")]
    Name(String),
    #[error("`local` takes no key; choose another name")]
    Local,
    #[error(
        "`{name}` differs from the principal `{known}` only in case; use that name, or another"
    )]
    OtherCase { name: String, known: String },
    #[error(
        "`{name}` has keys with the role {}, which would change too; \
         revoke them first, or edit its `role`",
        role.as_str()
    )]
    OtherRole { name: String, role: Role },
}

/// A key that has just been made. It is a secret, and is kept nowhere.
pub struct NewKey {
    pub id: String,
    pub key: String,
}

#[derive(Debug)]
pub struct ListedKey<'a> {
    pub principal: &'a str,
    pub id: String,
    pub opens: KeyPurpose,
}

#[derive(Debug, Clone, Copy)]
pub enum KeyPurpose {
    Tools,
    AdminApi(Option<Role>),
}

/// Keys that no gateway on this store takes any longer.
#[derive(Debug)]
pub struct Revoked {
    pub count: usize,
    /// Why `gateway.toml` still lists them, if it does.
    pub still_listed: Option<KeyError>,
}

/// Makes a key for the principal `name`, which is added if it is new. With a `role`, the key opens
/// the admin API and no tool. Blocks.
pub fn add(
    config: &Config,
    name: &str,
    groups: &[String],
    role: Option<Role>,
) -> Result<NewKey, KeyError> {
    check_request(config, name, groups, role)?;
    let random = toolgate_oauth::random_text().map_err(KeyError::NoRandomness)?;
    let (prefix, list) =
        if role.is_some() { ("tga", OPERATOR_HASHES) } else { ("tg", AGENT_HASHES) };
    let key = format!("{prefix}_{random}");
    let digest = Digest::of(&key);
    file::edit_principal(&config.gateway.file, name, |table| {
        groups.iter().for_each(|group| file::append(table, "groups", group));
        if let Some(role) = role {
            table.insert("role", role.as_str().into());
        }
        file::append(table, list, &digest.hex());
    })?;
    Ok(NewKey { id: id_of(&digest), key })
}

/// Whether [`add`] would make such a key.
pub fn check_request(
    config: &Config,
    name: &str,
    groups: &[String],
    role: Option<Role>,
) -> Result<(), InvalidKeyRequest> {
    let is_name = |name: &str| {
        (1..=128).contains(&name.len())
            && name.chars().all(|c| c.is_alphanumeric() || "-_.:/@".contains(c))
    };
    if let Some(bad) = groups.iter().map(String::as_str).chain([name]).find(|name| !is_name(name)) {
        return Err(InvalidKeyRequest::Name(bad.into()));
    }
    if name.eq_ignore_ascii_case(LOCAL_PRINCIPAL) {
        return Err(InvalidKeyRequest::Local);
    }
    let principals = &config.gateway.principals;
    let Some(account) = principals.account(name) else {
        let mut names = principals.accounts().map(|account| &account.principal.name);
        return match names.find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => {
                Err(InvalidKeyRequest::OtherCase { name: name.into(), known: known.clone() })
            }
            None => Ok(()),
        };
    };
    match account.role.zip(role) {
        Some((old, new)) if old != new && !account.admin_keys.is_empty() => {
            Err(InvalidKeyRequest::OtherRole { name: name.into(), role: old })
        }
        _ => Ok(()),
    }
}

pub fn list(config: &Config) -> Vec<ListedKey<'_>> {
    let mut listed = Vec::new();
    for Account { principal, role, keys, admin_keys, .. } in config.gateway.principals.accounts() {
        let entry = |key, opens| ListedKey { principal: &principal.name, id: id_of(key), opens };
        listed.extend(keys.iter().map(|key| entry(key, KeyPurpose::Tools)));
        listed.extend(admin_keys.iter().map(|key| entry(key, KeyPurpose::AdminApi(*role))));
    }
    listed
}

/// Revokes the key of the principal `name` that has this `id`, or all of its keys.
pub async fn revoke(
    config: &Config,
    store: &Store,
    name: &str,
    id: Option<&str>,
    operator: &Operator,
) -> Result<Revoked, KeyError> {
    let id = id.map(|id| id.trim().to_lowercase());
    let is_meant = |hash: &str| match &id {
        Some(id) => id.len() >= ID_DIGITS && hash.trim().to_lowercase().starts_with(id),
        None => true,
    };
    let account = match config.gateway.principals.account(name) {
        Some(account) if name != LOCAL_PRINCIPAL => account,
        _ => return Err(KeyError::NoSuchKey(name.into())),
    };
    let mut keys = all_of(account);
    keys.retain(|key| is_meant(&key.hex()));
    if account.has_unread_keys && (id.is_none() || keys.is_empty()) {
        return Err(KeyError::Unreadable(name.into()));
    } else if keys.is_empty() {
        return Err(KeyError::NoSuchKey(name.into()));
    }
    let ids = Vec::from_iter(keys.iter().map(id_of));
    let detail =
        json!({ "principal": name, "keys": keys.len(), "key_ids": ids, "by": operator.name });
    store.revoke_keys(name, &keys, Event::now("keys_revoked", detail)).await?;
    tokio::time::sleep(SUSPENSION_DELAY).await;
    Ok(Revoked { count: keys.len(), still_listed: unlist(config, account, &is_meant).err() })
}

/// A principal's keys to the tools and to the admin API.
pub(crate) fn all_of(account: &Account) -> Vec<Digest> {
    account.keys.iter().chain(&account.admin_keys).copied().collect()
}

/// Takes the keys whose hashes are meant out of `gateway.toml`.
pub(crate) fn unlist(
    config: &Config,
    account: &Account,
    is_meant: &dyn Fn(&str) -> bool,
) -> Result<(), KeyError> {
    // The principal itself stays, or removing the last one would let everyone in.
    let remove = |table: &mut dyn TableLike| {
        remove_keys(table, &[PLAIN_KEYS, AGENT_HASHES], &account.keys, is_meant);
        remove_keys(table, &[OPERATOR_HASHES], &account.admin_keys, is_meant);
    };
    cpu_heavy(|| file::edit_principal(&config.gateway.file, &account.principal.name, remove))
}

/// `digests` are what the configuration made of the entries of `lists`, in order.
fn remove_keys(
    table: &mut dyn TableLike,
    lists: &[&str],
    digests: &[Digest],
    is_meant: &dyn Fn(&str) -> bool,
) {
    // What a variable holds is known by its place, so long as each entry gave a key.
    let entries: usize = lists.iter().map(|list| file::listed(table, list).len()).sum();
    let mut by_place = if entries == digests.len() { digests.iter() } else { [].iter() };
    for list in lists {
        file::remove(table, list, |text| match by_place.next() {
            Some(digest) if text.contains("${") => is_meant(&digest.hex()),
            _ if *list == PLAIN_KEYS => is_meant(&Digest::of(text.trim()).hex()),
            _ => is_meant(text),
        });
    }
}

pub(crate) fn id_of(key: &Digest) -> String {
    key.hex().chars().take(ID_DIGITS).collect()
}
