//! Takes away all that lets one principal in, and all that the gateway holds in their name.
//!
//! The principal is suspended first, and nothing is removed until that holds in every process. So
//! no request of theirs can add a credential behind the removal. Every step can be repeated, which
//! is how a run that failed halfway is finished.

use serde::Serialize;
use serde_json::json;
use toolgate_config::{Account, Config, UpstreamSource};
use toolgate_core::Event;
use toolgate_engine::SUSPENSION_DELAY;
use toolgate_oauth::server::{Grant, REVOCATION_DELAY};
use toolgate_oauth::{AccountError, Accounts, Disconnected, Revocation};
use toolgate_store::{AuthRecord, Store, StoreError, Suspension, Target};
use utoipa::ToSchema;

use crate::sessions::BrowserSession;
use crate::suspensions::{self, NameLookup, SuspensionError};
use crate::{Operator, keys, storable_note};

#[derive(Debug, thiserror::Error)]
pub enum OffboardError {
    /// Nothing has been changed.
    #[error(transparent)]
    Refused(#[from] SuspensionError),
    #[error("offboarding `{name}` was not finished, so repeat it: {source}")]
    Unfinished { name: String, source: AccountError },
    #[error(
        "`{0}` is suspended and all else is removed, but one of their keys cannot be read here \
         and is not revoked; set the variable that `toolgate check` names, and repeat this"
    )]
    UnreadableKey(String),
}

/// What was removed. The principal is suspended besides.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Offboarded {
    pub principal: String,
    /// Keys to the tools and to the admin API.
    pub keys: usize,
    /// Sessions in a browser.
    pub sessions: usize,
    /// Sign-ins of clients.
    pub clients: usize,
    /// Approvals that were in force.
    pub grants: usize,
    /// Open requests for approval.
    pub requests: usize,
    /// The namespace of each account.
    pub accounts: Vec<String>,
    /// What is left for an operator to do or to check.
    pub warnings: Vec<String>,
}

pub async fn offboard(
    config: &Config,
    store: &Store,
    name: &str,
    reason: Option<&str>,
    operator: &Operator,
) -> Result<Offboarded, OffboardError> {
    let mut report = Offboarded { principal: name.to_owned(), ..Offboarded::default() };
    if !is_known_to_store(store, name).await.map_err(SuspensionError::from)? {
        let lookup = toolgate_core::cpu_heavy(|| NameLookup::new(config, Target::Principal, name));
        if suspensions::is_unverified(store, &lookup).await? {
            report.warnings.push(format!(
                "nobody named `{name}` has signed in or made a call; \
                 the name must be spelt as the provider spells it"
            ));
        }
    }
    let reason = storable_note(config, reason);
    let suspension = Suspension {
        target: Target::Principal,
        name: name.to_owned(),
        by: operator.name.clone(),
        reason: Some(reason.clone().unwrap_or_else(|| "offboarded".into())),
    };
    let outcome = remove_everything(config, store, suspension, &mut report).await;
    let account = config.gateway.principals.account(name);
    let has_unread_keys = account.is_some_and(|account| account.has_unread_keys);
    let listed_keys = account.map(keys::all_of).unwrap_or_default();
    let detail = json!({
        "principal": name,
        "by": operator.name,
        "reason": reason,
        "keys": report.keys,
        "key_ids": Vec::from_iter(listed_keys.iter().map(keys::id_of)),
        "sessions": report.sessions,
        "clients": report.clients,
        "grants": report.grants,
        "requests": report.requests,
        "accounts": report.accounts,
        "finished": outcome.is_ok() && !has_unread_keys,
    });
    store.append_event(Event::now("offboarded", detail));
    outcome.map_err(|source| OffboardError::Unfinished { name: name.to_owned(), source })?;
    if has_unread_keys {
        return Err(OffboardError::UnreadableKey(name.to_owned()));
    }
    Ok(report)
}

/// Someone who has only signed in, or has been offboarded before, is no misspelling.
async fn is_known_to_store(store: &Store, name: &str) -> Result<bool, StoreError> {
    let names_it = |stop: &Suspension| stop.target == Target::Principal && stop.name == name;
    // The gateway's own records have the empty name.
    Ok(!name.is_empty()
        && (suspensions::list(store).await?.iter().any(names_it)
            || store.has_records_of(name).await?))
}

async fn remove_everything(
    config: &Config,
    store: &Store,
    suspension: Suspension,
    report: &mut Offboarded,
) -> Result<(), AccountError> {
    let name = &suspension.name.clone();
    let account = config.gateway.principals.account(name);
    let keys = account.map(keys::all_of).unwrap_or_default();
    report.keys = store.stop_principal(suspension, &keys).await?;
    tokio::time::sleep(SUSPENSION_DELAY).await;
    if !keys.is_empty() {
        report.warnings.extend(account.and_then(|account| unlist_keys(config, account)));
    }

    let withdrawn = store.withdraw_approvals_of(name).await?;
    report.grants = withdrawn.grants;
    report.requests = withdrawn.requests;

    // Accounts go first, as revoking a login at its service needs its record. If that fails, the
    // rest is removed all the same.
    let accounts = Accounts::new(store.clone(), &config.gateway).remove_all_of(config, name).await;
    let removed = store.remove_records_of(name).await?;
    let count = |kind: &str| removed.get(kind).copied().unwrap_or_default();
    report.sessions = count(BrowserSession::KIND);
    report.clients = count(Grant::KIND);
    // A `resume` straight after this must find no token that a replica still remembers.
    tokio::time::sleep(REVOCATION_DELAY).await;

    for Disconnected { namespace, revocation } in accounts? {
        let why = match revocation {
            Revocation::Done => None,
            Revocation::NotOffered if is_unavailable(config, &namespace) => {
                Some("the namespace lacks a variable or a file here".to_owned())
            }
            Revocation::NotOffered => Some("the gateway has no way to revoke it".to_owned()),
            Revocation::Failed(cause) => Some(format!("revoking it failed: {cause}")),
        };
        let warning =
            |why| format!("the credential for `{namespace}` may still work there, as {why}");
        report.warnings.extend(why.map(warning));
        report.accounts.push(namespace);
    }
    Ok(())
}

fn is_unavailable(config: &Config, namespace: &str) -> bool {
    let source = config.namespace(namespace).map(|namespace| &namespace.source);
    matches!(source, Some(UpstreamSource::Unavailable(_)))
}

/// Returns a warning if the file cannot be changed.
fn unlist_keys(config: &Config, account: &Account) -> Option<String> {
    // An entry that could not be read stays, so that a second run can still revoke its key.
    if account.has_unread_keys {
        return None;
    }
    let error = keys::unlist(config, account, &|_| true).err()?;
    Some(format!("the keys are still listed, and open nothing: {error}"))
}
