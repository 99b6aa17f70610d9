//! `remove`: takes a server out of the deployment. A client that had it before gets its own entry
//! back, so that no entry is left pointing at nothing.

use std::io::{self, Write};

use clap::ValueEnum;
use serde_json::json;
use toolgate_catalog::{LockFile, lint_policy};
use toolgate_config::{Config, Purpose, SEPARATOR};
use toolgate_oauth::{Accounts, Revocation};
use toolgate_ops::removal::{self, Remains};

use super::disconnect::{connected_files, restore};
use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, OperatorArgs};
use crate::clients::{ClientApp, ClientFile};
use crate::error::Error;
use crate::output::section;
use crate::process::with_store;

#[derive(Debug, clap::Args)]
pub struct RemoveArgs {
    /// The namespace
    name: String,
    #[command(flatten)]
    operator: OperatorArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn remove(config: &Config, args: &RemoveArgs) -> CommandResult {
    let name = &args.name;
    removal::file_of(config, name)?;
    let mut clients = Vec::new();
    let mut to_mend = Vec::new();
    for path in connected_files(config, ClientApp::value_variants())? {
        match ClientFile::read(&path) {
            Ok(file) => clients.extend(restore(config, &file, Some(name))?),
            Err(error) => to_mend.push(format!("any entry for it is still there: {error}")),
        }
    }
    let mut restored_files = Vec::new();
    for client in clients.iter().filter(|client| !client.restored.is_empty()) {
        restored_files.push(ClientFile::read(&client.file)?);
    }
    // A credential that was replaced since the import is in no client's own entry.
    let is_newer = |secret: &str| {
        !restored_files.is_empty()
            && !restored_files.iter().any(|file| file.text().contains(secret))
    };
    let Remains { copy, secrets } = with_store(config, async |store| {
        let accounts = Accounts::new(store.clone(), &config.gateway);
        for removed in accounts.remove_all_at(config, name).await? {
            if let Revocation::Failed(why) = removed.revocation {
                let why = config.secrets.redact(&why);
                to_mend.push(format!("a login is deleted, and was not revoked: {why}"));
            }
        }
        to_mend.dedup();
        Ok(removal::remove(config, store, name, &args.operator.identity(), is_newer)?)
    })?;
    for file in secrets {
        let file = file.display();
        to_mend.push(format!("the client's entry lacks the credential in {file}; move it there"));
    }
    to_mend.extend(remaining_mentions(config, name)?);

    let out = &mut io::stdout().lock();
    if args.format.json {
        let report = json!({ "name": name, "copy": copy, "clients": clients, "to_mend": to_mend });
        writeln!(out, "{report}")?;
        return Ok(Verdict::Good);
    }
    let copy = copy.strip_prefix(&config.gateway.folder).unwrap_or(&copy).display();
    writeln!(out, "Removed {name}, with its pins and credentials. Its file is now {copy}.")?;
    for client in &clients {
        client.print(out)?;
    }
    section(out, "Left to mend", to_mend.into_iter())?;
    Ok(Verdict::Good)
}

/// The rules, fallbacks and contracts that name the namespace's tools.
fn remaining_mentions(config: &Config, name: &str) -> Result<Vec<String>, Error> {
    let config = toolgate_config::load(&config.gateway.file, Purpose::Check).config;
    let lock = LockFile::new(&config.gateway.lock).read()?;
    let prefix = format!("{name}{SEPARATOR}");
    let problems =
        lint_policy(&config, &lock).into_iter().chain(toolgate_agent::lint(&config, &lock));
    let mut mentions = Vec::from_iter(
        problems.filter(|problem| problem.message.contains(&prefix)).map(|it| it.to_string()),
    );
    for namespace in &config.namespaces {
        let mut fallbacks =
            namespace.tools.iter().flat_map(|rule| &rule.settings.fallback).flatten();
        if fallbacks.any(|fallback| fallback.tool.starts_with(&prefix)) {
            mentions.push(format!("namespaces/{}.toml falls back on it", namespace.name));
        }
    }
    Ok(mentions)
}
