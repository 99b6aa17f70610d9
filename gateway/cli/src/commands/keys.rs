//! `keys add`, `list` and `revoke`. `gateway.toml` gets only a key's hash, and keeps its comments.

use std::io::{self, Write};
use std::path::Path;

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, TableLike};
use toolgate_config::{Account, Config, Digest, LOCAL_PRINCIPAL, Role, read_text};

use super::{Outcome, Verdict};
use crate::args::Format;
use crate::error::Error;
use crate::output::table;

/// Of a key's hash, to tell it from its principal's others.
const ID_DIGITS: usize = 8;
const FOR_AGENTS: &str = "key_sha256";
const FOR_OPERATORS: &str = "admin_key_sha256";

#[derive(Debug, Subcommand)]
pub enum KeysCommand {
    /// Make a key for a principal, and print it once
    Add {
        principal: String,
        /// A group to put the principal in; may be repeated
        #[arg(long = "group", value_name = "NAME")]
        groups: Vec<String>,
        /// Make it a key for the admin API, which opens no tool, and give the principal this role
        #[arg(long, ignore_case = true)]
        role: Option<RoleName>,
        #[command(flatten)]
        format: Format,
    },
    /// List the keys by their ids
    List(Format),
    /// Revoke one of a principal's keys, or all
    Revoke { principal: String, id: Option<String> },
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum RoleName {
    Viewer,
    Approver,
    Admin,
}

pub fn keys(config: &Config, command: KeysCommand) -> Outcome {
    match command {
        KeysCommand::Add { principal, groups, role, format } => {
            let role = role.and_then(|role| Role::ALL.get(role as usize).copied());
            add(config, principal.trim(), &groups, role, format.json)
        }
        KeysCommand::List(format) => list(config, format.json),
        KeysCommand::Revoke { principal, id } => {
            revoke(config, principal.trim(), id.map(|id| id.trim().to_lowercase()))
        }
    }
}

fn add(
    config: &Config,
    name: &str,
    groups: &[String],
    role: Option<Role>,
    as_json: bool,
) -> Outcome {
    let is_name = |name: &str| {
        (1..=128).contains(&name.len())
            && name.chars().all(|c| c.is_alphanumeric() || "-_.:/@".contains(c))
    };
    if name == LOCAL_PRINCIPAL || !is_name(name) || !groups.iter().all(|group| is_name(group)) {
        return Err(Error::Usage("a principal or a group is named with letters, digits and `-_.:/@`, and `local` takes no key".into()));
    }
    let key = format!(
        "{}_{}",
        if role.is_some() { "tga" } else { "tg" },
        toolgate_oauth::random_text().map_err(Error::Process)?
    );
    edit(&config.gateway.file, name, |account| {
        groups.iter().for_each(|group| {
            change_list(account, "groups", |all| {
                all.retain(|known| known != group);
                all.push(group.clone());
            })
        });
        role.map(|role| account.insert("role", role.as_str().into()));
        change_list(account, if role.is_some() { FOR_OPERATORS } else { FOR_AGENTS }, |all| {
            all.push(Digest::of(&key).hex())
        });
    })?;
    let id = id_of(&Digest::of(&key));
    writeln!(
        io::stdout(),
        "{}",
        if as_json { json!({ "principal": name, "id": id, "key": key }).to_string() } else { key }
    )?;
    let closing = if config.gateway.principals.is_open() {
        " Every HTTP request needs a key from now on."
    } else {
        ""
    };
    let _ = writeln!(
        io::stderr(),
        "This is key {id} of {name}. It is not shown again: gateway.toml has only its hash.{closing}"
    );
    Ok(Verdict::Good)
}

fn revoke(config: &Config, name: &str, id: Option<String>) -> Outcome {
    let is_meant = |hash: &str| {
        id.as_ref()
            .is_none_or(|id| id.len() >= ID_DIGITS && hash.trim().to_lowercase().starts_with(id))
    };
    let unknown =
        || Error::NotFound(format!("`{name}` has no such key; `toolgate keys list` shows them"));
    let account = config
        .gateway
        .principals
        .account(name)
        .filter(|_| name != LOCAL_PRINCIPAL)
        .ok_or_else(unknown)?;
    let is_plain_meant = id.is_none() || account.keys.iter().any(|key| is_meant(&key.hex()));
    let mut count = 0;
    // The principal itself stays, or removing the last one would let everyone in.
    edit(&config.gateway.file, name, |entry| {
        for key in [FOR_AGENTS, FOR_OPERATORS] {
            change_list(entry, key, |all| {
                count += all.extract_if(.., |hash| is_meant(hash)).count()
            });
        }
        if is_plain_meant && (id.is_none() || count == 0) {
            count += entry.remove("key").iter().count();
        }
    })?;
    if count == 0 {
        return Err(unknown());
    }
    writeln!(
        io::stdout(),
        "Revoked {count} of the keys of {name}. A running gateway follows within a second, unless a file has an error."
    )?;
    Ok(Verdict::Good)
}

fn list(config: &Config, as_json: bool) -> Outcome {
    let rows = |Account { principal, role, keys, admin_keys }: &Account| {
        let row = |key, opens: &str| [principal.name.clone(), id_of(key), opens.to_owned()];
        Vec::from_iter(
            keys.iter()
                .map(|key| row(key, "tools"))
                .chain(admin_keys.iter().map(|key| row(key, role.map_or("", Role::as_str)))),
        )
    };
    let (rows, out) = (
        Vec::from_iter(config.gateway.principals.accounts().flat_map(rows)),
        &mut io::stdout().lock(),
    );
    if as_json {
        rows.iter().try_for_each(|[principal, id, opens]| {
            writeln!(out, "{}", json!({ "principal": principal, "id": id, "for": opens }))
        })?;
    } else if rows.is_empty() {
        writeln!(out, "There are no keys.")?;
    } else {
        table(out, ["PRINCIPAL", "ID", "FOR"], &rows)?;
    }
    Ok(Verdict::Good)
}

fn id_of(key: &Digest) -> String {
    key.hex().chars().take(ID_DIGITS).collect()
}

/// A lone string counts as a list of one.
fn change_list(table: &mut dyn TableLike, key: &str, change: impl FnOnce(&mut Vec<String>)) {
    let old = table.get(key).map(|item| match item.as_array() {
        Some(array) => array.iter().filter_map(|value| value.as_str().map(String::from)).collect(),
        None => Vec::from_iter(item.as_str().map(String::from)),
    });
    let (old, mut new) = (old.clone().unwrap_or_default(), old.unwrap_or_default());
    change(&mut new);
    if new.is_empty() {
        table.remove(key);
    } else if new != old {
        *table.entry(key).or_insert(Item::None) = Array::from_iter(new).into();
    }
}

/// Replaces the file in one step, under a lock, so that two commands at once lose no key.
fn edit(
    file: &Path,
    principal: &str,
    change: impl FnOnce(&mut dyn TableLike),
) -> Result<(), Error> {
    let work = || {
        let file = file.canonicalize()?;
        let folder = file.parent().unwrap_or(&file);
        let guard = std::fs::File::open(folder)?;
        guard.lock()?;
        let old = read_text(&file)?;
        let mut document: DocumentMut =
            old.parse().map_err(|_| io::Error::other("it is not valid TOML"))?;
        let all = document.entry("principals").or_insert_with(|| {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            table.into()
        });
        let empty = if all.is_inline_table() {
            toml_edit::InlineTable::new().into()
        } else {
            toml_edit::table()
        };
        let account = all
            .as_table_like_mut()
            .and_then(|all| all.entry(principal).or_insert(empty).as_table_like_mut());
        change(account.ok_or_else(|| io::Error::other("`principals` is not a table of tables"))?);
        let new = document
            .to_string()
            .replace("\r\n", "\n")
            .replace('\n', if old.contains("\r\n") { "\r\n" } else { "\n" });
        let (mut draft, about) = (tempfile::NamedTempFile::new_in(folder)?, file.metadata()?);
        draft.write_all(new.as_bytes())?;
        draft.as_file().set_permissions(about.permissions())?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // For root, editing the file of a gateway that runs as someone else.
            let _ = fchown(draft.as_file(), Some(about.uid()), Some(about.gid()));
        }
        draft.as_file().sync_all()?;
        draft.persist(&file).map(drop).map_err(io::Error::from)
    };
    work().map_err(|error| Error::NotEdited { file: file.to_owned(), cause: error.to_string() })
}
