//! `keys add`, `list` and `revoke`.

use std::io::{self, Write};

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use toolgate_config::{Config, Role};
use toolgate_ops::keys::{self, KeyPurpose, ListedKey, NewKey, Revoked};

use super::{CommandResult, Verdict};
use crate::args::FormatArgs;
use crate::output::table;
use crate::process::with_store;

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
        format: FormatArgs,
    },
    /// List the keys by their ids
    List(FormatArgs),
    /// Revoke one of a principal's keys, or all
    Revoke { principal: String, id: Option<String> },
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
        KeysCommand::Add { principal, groups, role, format } => {
            let name = principal.trim();
            let key = keys::add(config, name, &groups, role.map(Role::from))?;
            print_new(config, name, key, format)?;
        }
        KeysCommand::List(format) => print_list(&keys::list(config), format)?,
        KeysCommand::Revoke { principal, id } => {
            let name = principal.trim();
            let revoked = with_store(config, async |store| {
                Ok(keys::revoke(config, store, name, id.as_deref()).await?)
            })?;
            print_revoked(name, revoked)?;
        }
    }
    Ok(Verdict::Good)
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
