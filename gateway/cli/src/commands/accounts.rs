//! `accounts list` and `reencrypt`.

use std::io::{self, Write};
use std::time::SystemTime;

use clap::Subcommand;
use serde_json::json;
use toolgate_config::Config;
use toolgate_core::Event;
use toolgate_oauth::{AccountState, AccountSummary, Accounts};
use toolgate_store::{Reencrypted, Store};

use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, OperatorArgs};
use crate::error::Error;
use crate::output::{counted, section, table};
use crate::process::with_store;

const FILES_LEFT: &str = "Logins that are still plain files. Each is taken over at its owner's \
    next call; delete any that nobody needs";
const NO_KEY: &str = "No key here decrypts these. Add the missing key to `encryption_key` and run \
    this again, or have their owners sign in and connect again";

#[derive(Debug, Subcommand)]
pub enum AccountsCommand {
    /// List the logins and the pasted tokens, without their secrets
    List {
        /// Only this principal's
        #[arg(long, value_name = "NAME")]
        principal: Option<String>,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Encrypt all stored credentials with the first `encryption_key`, so that the others can go
    Reencrypt {
        #[command(flatten)]
        operator: OperatorArgs,
        #[command(flatten)]
        format: FormatArgs,
    },
}

pub fn accounts(config: &Config, command: AccountsCommand) -> CommandResult {
    match command {
        AccountsCommand::List { principal, format } => list(config, principal.as_deref(), format),
        AccountsCommand::Reencrypt { operator, format } => reencrypt(config, &operator, format),
    }
}

fn list(config: &Config, principal: Option<&str>, format: FormatArgs) -> CommandResult {
    let (mut all, files) = with_store(config, async |store| {
        let accounts = with_files_taken_over(config, store).await?;
        Ok((accounts.list(config).await?, accounts.files_left().await?))
    })?;
    all.retain(|account| principal.is_none() || account.principal.as_deref() == principal);
    let out = &mut io::stdout().lock();
    if format.json {
        all.iter().try_for_each(|account| writeln!(out, "{}", to_json(account)))?;
    } else if all.is_empty() {
        writeln!(out, "There are no accounts.")?;
    } else {
        let rows = Vec::from_iter(all.iter().map(to_row));
        table(out, ["NAMESPACE", "PRINCIPAL", "KIND", "STATE", "CONNECTED"], &rows)?;
        let mut causes = Vec::from_iter(all.iter().filter_map(problem).map(String::from));
        causes.sort();
        causes.dedup();
        section(out, "Why some are unreadable", causes.into_iter())?;
    }
    let files = files.iter().map(|file| file.display().to_string());
    let _ = section(&mut io::stderr(), FILES_LEFT, files);
    Ok(Verdict::Good)
}

fn reencrypt(config: &Config, operator: &OperatorArgs, format: FormatArgs) -> CommandResult {
    let Reencrypted { key_id, changed, already_current, unreadable } =
        with_store(config, async |store| {
            with_files_taken_over(config, store).await?;
            let report = store.reencrypt().await?;
            let detail = json!({
                "key": report.key_id,
                "changed": report.changed,
                "unreadable": report.unreadable.len(),
                "by": operator.identity().name,
            });
            store.append_event(Event::now("reencrypted", detail));
            Ok(report)
        })?;
    let out = &mut io::stdout().lock();
    if format.json {
        let unreadable = unreadable.iter().map(|(kind, principal)| {
            let principal = (!principal.is_empty()).then_some(principal);
            json!({ "kind": kind, "principal": principal })
        });
        let report = json!({
            "key": key_id,
            "changed": changed,
            "already_current": already_current,
            "unreadable": Vec::from_iter(unreadable),
        });
        writeln!(out, "{report}")?;
    } else {
        let changed = counted(changed, "record");
        writeln!(
            out,
            "Encrypted {changed} with the key {key_id}; {already_current} had it already."
        )?;
        let lines = unreadable.iter().map(|(kind, principal)| match &**principal {
            "" => format!("{kind}, shared"),
            name => format!("{kind} of {name}"),
        });
        section(out, NO_KEY, lines)?;
    }
    Ok(Verdict::good_if(unreadable.is_empty()))
}

async fn with_files_taken_over(config: &Config, store: &Store) -> Result<Accounts, Error> {
    let accounts = Accounts::new(store.clone(), &config.gateway);
    accounts.take_over_files(config).await?;
    Ok(accounts)
}

fn to_json(account: &AccountSummary) -> serde_json::Value {
    json!({
        "namespace": account.namespace,
        "principal": account.principal,
        "kind": kind(account),
        "state": state(account),
        "connected_at": account.connected_at.map(timestamp),
        "ends_at": account.ends_at.map(timestamp),
        "problem": problem(account),
    })
}

fn to_row(account: &AccountSummary) -> [String; 5] {
    [
        account.namespace.clone(),
        account.principal.clone().unwrap_or_else(|| "(shared)".into()),
        kind(account).unwrap_or_default().into(),
        state(account).into(),
        account.connected_at.map(timestamp).unwrap_or_default(),
    ]
}

fn kind(account: &AccountSummary) -> Option<&'static str> {
    account.is_login.map(|is_login| if is_login { "login" } else { "token" })
}

fn state(account: &AccountSummary) -> &'static str {
    match account.state {
        AccountState::Connected => "connected",
        AccountState::Ended => "ended",
        AccountState::Unreadable(_) => "unreadable",
        AccountState::Unused => "unused",
    }
}

fn problem(account: &AccountSummary) -> Option<&str> {
    match &account.state {
        AccountState::Unreadable(why) => Some(why),
        _ => None,
    }
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
