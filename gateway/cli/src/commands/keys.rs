//! `keys add`, `list` and `revoke`.

use std::io::{self, Write};

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use toolgate_config::{Config, Purpose, Role};
use toolgate_ops::Operator;
use toolgate_ops::audit::changes;
use toolgate_ops::keys::{self, KeyPurpose, ListedKey, NewKey, Revoked};
use toolgate_store::{Store, StoreError};

use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, OperatorArgs};
use crate::error::Error;
use crate::output::table;
use crate::process::{self, with_store};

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
        operator: OperatorArgs,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// List the keys by their ids
    List(FormatArgs),
    /// Revoke one of a principal's keys, or all
    Revoke {
        principal: String,
        id: Option<String>,
        #[command(flatten)]
        operator: OperatorArgs,
    },
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum RoleName {
    Viewer,
    Approver,
    Admin,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Viewer => Self::Viewer,
            RoleName::Approver => Self::Approver,
            RoleName::Admin => Self::Admin,
        }
    }
}

pub fn keys(config: &Config, command: KeysCommand) -> CommandResult {
    match command {
        KeysCommand::Add { principal, groups, role, operator, format } => {
            let name = principal.trim();
            let key = add(config, name, &groups, role.map(Role::from), &operator.identity())?;
            print_new(config, name, key, format)?;
        }
        KeysCommand::List(format) => print_list(&keys::list(config), format)?,
        KeysCommand::Revoke { principal, id, operator } => {
            let name = principal.trim();
            let revoked = with_store(config, async |store| {
                Ok(keys::revoke(config, store, name, id.as_deref(), &operator.identity()).await?)
            })?;
            print_revoked(name, revoked)?;
        }
    }
    Ok(Verdict::Good)
}

/// The store may be out of reach, as where the files are prepared. The key is made all the same.
fn add(
    config: &Config,
    name: &str,
    groups: &[String],
    role: Option<Role>,
    operator: &Operator,
) -> Result<NewKey, Error> {
    keys::check_request(config, name, groups, role).map_err(keys::KeyError::from)?;
    let warn = |error: &StoreError| {
        tracing::warn!("the key reaches the ledger only when a gateway reads the file: {error}");
    };
    // No signal comes between the change and its record.
    process::run(async |_caught| {
        let Ok(store) = Store::open(&config.gateway).await.inspect_err(warn) else {
            return Ok(keys::add(config, name, groups, role)?);
        };
        changes::record_earlier_edits(config, &store).await;
        let added = keys::add(config, name, groups, role);
        if let Ok(NewKey { key, .. }) = &added {
            let edited = toolgate_config::load(&config.gateway.file, Purpose::ReadState).config;
            changes::record_new_key(&edited, &store, name, key, operator).await;
        }
        if let Err(error) = store.close().await {
            tracing::error!("the key may not be in the ledger: {error}");
        }
        Ok(added?)
    })
}

fn print_new(config: &Config, name: &str, new: NewKey, format: FormatArgs) -> io::Result<()> {
    let NewKey { id, key } = new;
    if format.json {
        writeln!(io::stdout(), "{}", json!({ "principal": name, "id": id, "key": key }))?;
    } else {
        writeln!(io::stdout(), "{key}")?;
    }
    let mut notice = format!("This is key {id} of {name}.");
    notice += " It is not shown again: gateway.toml has only its hash.";
    if config.gateway.principals.is_open() {
        notice += " Every HTTP request needs a key from now on.";
    }
    let _ = writeln!(io::stderr(), "{notice}");
    Ok(())
}

fn print_revoked(name: &str, Revoked { count, still_listed }: Revoked) -> io::Result<()> {
    const EFFECT: &str = "No gateway that uses this store takes them now.";
    writeln!(io::stdout(), "Revoked {count} of the keys of {name}. {EFFECT}")?;
    match still_listed {
        Some(error) => writeln!(io::stderr(), "They are still listed, and open nothing: {error}"),
        None => Ok(()),
    }
}

fn print_list(keys: &[ListedKey<'_>], format: FormatArgs) -> io::Result<()> {
    let rows = Vec::from_iter(keys.iter().map(|key| {
        let opens = match key.opens {
            KeyPurpose::Tools => "tools",
            KeyPurpose::AdminApi(role) => role.map_or("", Role::as_str),
        };
        [key.principal, &key.id, opens].map(String::from)
    }));
    let out = &mut io::stdout().lock();
    if format.json {
        rows.iter().try_for_each(|[principal, id, opens]| {
            writeln!(out, "{}", json!({ "principal": principal, "id": id, "for": opens }))
        })
    } else if rows.is_empty() {
        writeln!(out, "There are no keys.")
    } else {
        table(out, ["PRINCIPAL", "ID", "FOR"], &rows).map(drop)
    }
}
