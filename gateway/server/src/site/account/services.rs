//! The services that take an account of a person's own, and how each of theirs stands.

use std::sync::Arc;

use maud::{Markup, html};
use toolgate_config::{AccountKind, Namespace};
use toolgate_oauth::{AccountState, AccountSummary};
use url::Url;

use crate::browser::Visit;
use crate::site::page::{PageError, utc};
use crate::site::session::SignedIn;

/// Those that `user` could call. One that policy hides from them is not named anywhere.
pub async fn of(visit: &Visit<'_>, user: &SignedIn) -> Result<Vec<Arc<Namespace>>, PageError> {
    let mut namespaces = visit.service.engine.namespaces_for(&user.identity).await?;
    namespaces.retain(|namespace| namespace.takes_own_accounts());
    Ok(namespaces)
}

pub async fn section(visit: &Visit<'_>, user: &SignedIn) -> Result<Markup, PageError> {
    let mut rows = Vec::new();
    for namespace in of(visit, user).await? {
        let account = visit.service.engine.accounts().summary(&namespace, &user.identity.name);
        rows.push(row(visit, user, &namespace, account.await?.as_ref()));
    }
    Ok(html! {
        section #services {
            h2 { "Services" }
            @if rows.is_empty() {
                p.muted { "No service here takes an account of your own." }
            }
            @for row in rows { (row) }
        }
    })
}

fn row(
    visit: &Visit<'_>,
    user: &SignedIn,
    namespace: &Namespace,
    account: Option<&AccountSummary>,
) -> Markup {
    let name = &namespace.name;
    let connect = format!("{}/account/connect/{name}", visit.base);
    let is_connected = account.is_some_and(|account| account.state == AccountState::Connected);
    let label = if account.is_some() { "Connect again" } else { "Connect" };
    let button = if is_connected { "button" } else { "button primary" };
    html! {
        div.service id={ "service-" (name) } {
            div {
                p.row { strong { (name) } " " (badge(account)) }
                p.muted { (place(namespace)) (details(account)) }
            }
            div.row {
                a class=(button) href=(connect) aria-label={ (label) ": " (name) } { (label) }
                @if account.is_some() {
                    form method="post" action={ (visit.base) "/account/disconnect/" (name) } {
                        (user.csrf_field())
                        button.danger aria-label={ "Disconnect: " (name) } { "Disconnect" }
                    }
                }
            }
        }
        @if visit.service.engine.awaits_operator(&user.identity, name) {
            p.notice.warn { (name) " has no tools yet, as an operator has still to pin them." }
        }
        (outcome(visit, name, account))
    }
}

pub fn badge(account: Option<&AccountSummary>) -> Markup {
    match account.map(|account| &account.state) {
        None => html! { span.badge { "Not connected" } },
        Some(AccountState::Connected) => html! { span.badge.good { "Connected" } },
        Some(_) => html! { span.badge.warn { "Needs connecting again" } },
    }
}

/// Where a credential goes. A URL's path is left out, as it can hold a secret of the operator's.
pub fn place(namespace: &Namespace) -> String {
    let server = namespace.account().and_then(|account| Url::parse(&account.server).ok());
    server
        .map_or("a program that the gateway runs".into(), |url| url.origin().ascii_serialization())
}

pub fn takes_login(namespace: &Namespace) -> bool {
    namespace.account().is_some_and(|account| matches!(account.kind, AccountKind::Login { .. }))
}

fn details(account: Option<&AccountSummary>) -> Markup {
    html! {
        @if let Some(account) = account {
            @match (&account.state, account.ends_at, account.connected_at) {
                (AccountState::Connected, Some(end), _) => { " · until " (utc(end)) }
                (AccountState::Connected, None, Some(start)) => { " · since " (utc(start)) }
                (AccountState::Unreadable(_), ..) => " · the gateway can no longer read it",
                _ => " · it has expired, or the service has refused it",
            }
        }
    }
}

/// What has just been done to this account. Anyone can write the query, so it is shown only if it
/// agrees with the store.
fn outcome(visit: &Visit<'_>, name: &str, account: Option<&AccountSummary>) -> Markup {
    let is_named = |parameter| visit.parameter(parameter).is_some_and(|value| value == name);
    let is_connected = account.is_some_and(|account| account.state == AccountState::Connected);
    html! {
        @if is_connected && is_named("connected") {
            p.notice.good role="status" {
                "You have connected " (name) ". Go back to your client, and try again."
            }
        } @else if account.is_none() && is_named("revoked") {
            p.notice.good role="status" {
                "You have disconnected " (name) ", and the service has revoked the login."
            }
        } @else if account.is_none() && is_named("disconnected") {
            p.notice role="status" {
                "You have disconnected " (name) ", and the gateway has deleted its token. "
                "The service has not revoked it: you can do that in your settings there."
            }
        }
    }
}
