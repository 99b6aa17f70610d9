//! `keys add`, `list` and `revoke`. `gateway.toml` gets only a key's hash, and keeps its comments.

use std::io::{self, Write};
use std::path::Path;

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, TableLike};
use toolgate_config::{Account, Config, LOCAL_PRINCIPAL, Role, read_text};
use toolgate_core::Digest;
use toolgate_engine::SUSPENSION_DELAY;

use super::{Outcome, Verdict};
use crate::args::Format;
use crate::error::Error;
use crate::output::table;
use crate::process::with_store;

/// Of a key's hash, to tell it from its principal's others.
const ID_DIGITS: usize = 8;
const PLAIN: &str = "key";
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
    if let Some(bad) = groups.iter().map(String::as_str).chain([name]).find(|name| !is_name(name)) {
        return Err(Error::Usage(format!(
            "{bad:?} cannot name a principal or a group; use letters, digits and `-_.:/@`"
        )));
    }
    let principals = &config.gateway.principals;
    if name.eq_ignore_ascii_case(LOCAL_PRINCIPAL) {
        return Err(Error::Usage("`local` takes no key; choose another name".into()));
    }
    if principals.account(name).is_none()
        && let Some(twin) = principals
            .accounts()
            .map(|account| &account.principal.name)
            .find(|known| known.eq_ignore_ascii_case(name))
    {
        return Err(Error::Usage(format!(
            "`{name}` differs from the principal `{twin}` only in case; use that name, or another"
        )));
    }
    if let Some((Account { role: Some(old), admin_keys, .. }, new)) =
        principals.account(name).zip(role)
        && *old != new
        && !admin_keys.is_empty()
    {
        return Err(Error::Usage(format!(
            "`{name}` has keys with the role {}, which would change too; revoke them first, or edit its `role`",
            old.as_str()
        )));
    }
    let key = format!(
        "{}_{}",
        if role.is_some() { "tga" } else { "tg" },
        toolgate_oauth::random_text().map_err(Error::Process)?
    );
    edit(&config.gateway.file, name, |account| {
        groups.iter().for_each(|group| append(account, "groups", group));
        role.map(|role| account.insert("role", role.as_str().into()));
        append(
            account,
            if role.is_some() { FOR_OPERATORS } else { FOR_AGENTS },
            &Digest::of(&key).hex(),
        );
    })?;
    let id = id_of(&Digest::of(&key));
    writeln!(
        io::stdout(),
        "{}",
        if as_json { json!({ "principal": name, "id": id, "key": key }).to_string() } else { key }
    )?;
    let closing =
        if principals.is_open() { " Every HTTP request needs a key from now on." } else { "" };
    let _ = writeln!(
        io::stderr(),
        "This is key {id} of {name}. It is not shown again: gateway.toml has only its hash.{closing}"
    );
    Ok(Verdict::Good)
}

/// The store has the last word, so it holds for every replica, whatever their files say or fail to.
fn revoke(config: &Config, name: &str, id: Option<String>) -> Outcome {
    let is_meant = |hash: &str| {
        id.as_ref()
            .is_none_or(|id| id.len() >= ID_DIGITS && hash.trim().to_lowercase().starts_with(id))
    };
    let unknown = || {
        Error::NotFound(format!(
            "`{name}` has no such key; `toolgate keys list` shows them. One that was taken out by hand works until the files reload, which `toolgate check` must pass for"
        ))
    };
    let account = config
        .gateway
        .principals
        .account(name)
        .filter(|_| name != LOCAL_PRINCIPAL)
        .ok_or_else(unknown)?;
    let keys = Vec::from_iter(
        account.keys.iter().chain(&account.admin_keys).copied().filter(|key| is_meant(&key.hex())),
    );
    if account.has_unread_keys && (id.is_none() || keys.is_empty()) {
        return Err(Error::NotFound(format!(
            "nothing was revoked, as a key of `{name}` cannot be read here; set the variable that `toolgate check` names, or run `toolgate suspend principal {name}`"
        )));
    } else if keys.is_empty() {
        return Err(unknown());
    }
    with_store(config, async |store| {
        store.revoke_keys(name, &keys).await?;
        tokio::time::sleep(SUSPENSION_DELAY).await;
        Ok(())
    })?;
    // The principal itself stays, or removing the last one would let everyone in.
    let edited = edit(&config.gateway.file, name, |entry| {
        for (keys, known) in
            [(&[PLAIN, FOR_AGENTS][..], &account.keys), (&[FOR_OPERATORS], &account.admin_keys)]
        {
            // What a variable holds is known by its place, so long as each entry gave a key.
            let is_whole =
                keys.iter().map(|key| listed(entry, key).len()).sum::<usize>() == known.len();
            let mut known = known.iter().filter(|_| is_whole);
            for key in keys {
                remove(entry, key, |text| match known.next() {
                    Some(digest) if text.contains("${") => is_meant(&digest.hex()),
                    _ if *key == PLAIN => is_meant(&Digest::of(text.trim()).hex()),
                    _ => is_meant(text),
                });
            }
        }
    });
    writeln!(
        io::stdout(),
        "Revoked {} of the keys of {name}. No gateway that uses this store takes them now.",
        keys.len()
    )?;
    if let Err(error) = edited {
        writeln!(io::stderr(), "They are still listed, and open nothing: {error}")?;
    }
    Ok(Verdict::Good)
}

fn list(config: &Config, as_json: bool) -> Outcome {
    let rows = |Account { principal, role, keys, admin_keys, .. }: &Account| {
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
fn listed(table: &dyn TableLike, key: &str) -> Array {
    let item = table.get(key);
    item.and_then(Item::as_array)
        .cloned()
        .unwrap_or_else(|| Array::from_iter(item.and_then(Item::as_str)))
}

fn append(table: &mut dyn TableLike, key: &str, text: &str) {
    let mut all = listed(table, key);
    if all.iter().all(|known| known.as_str() != Some(text)) {
        // A comment after the last entry stays with it.
        let after = all
            .trailing()
            .as_str()
            .filter(|text| text.contains('\n'))
            .map(|text| format!("{text}  "));
        match after {
            Some(after) => {
                all.push_formatted(toml_edit::Value::from(text).decorated(after, ""));
                all.set_trailing("\n");
            }
            None => all.push(text),
        }
        *table.entry(key).or_insert(Item::None) = all.into();
    }
}

fn remove(table: &mut dyn TableLike, key: &str, mut is_meant: impl FnMut(&str) -> bool) {
    let mut all = listed(table, key);
    let meant = Vec::from_iter(
        all.iter()
            .enumerate()
            .filter_map(|(at, value)| value.as_str().is_some_and(&mut is_meant).then_some(at)),
    );
    for &at in meant.iter().rev() {
        // What stands before an entry ends the line of the one above, with that one's comment.
        let before = all
            .remove(at)
            .decor()
            .prefix()
            .and_then(|text| text.as_str())
            .unwrap_or_default()
            .to_owned();
        match all.get_mut(at) {
            Some(next) => next.decor_mut().set_prefix(before),
            None => all.set_trailing(before.trim_end_matches(' ')),
        }
    }
    if all.is_empty() {
        table.remove(key);
    } else if !meant.is_empty() {
        *table.entry(key).or_insert(Item::None) = all.into();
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
