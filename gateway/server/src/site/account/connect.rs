//! Connects and disconnects one of a person's accounts.
//!
//! A link to connect carries no authority. It leads to a page that says who is signed in and what
//! will be connected, and only that page's form begins anything. [`BrowserLogin`] binds the rest of
//! a login to that person and their session.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use maud::{Markup, html};
use toolgate_adapter::UpstreamError;
use toolgate_catalog::Endpoint;
use toolgate_config::{AccountKind, Namespace};
use toolgate_engine::is_link_for;
use toolgate_oauth::{
    AccountKey, BrowserLogin, OAuthUpstream, PastedTokenError, Revocation, Visitor,
};

use super::{PAGE, services};
use crate::browser::Visit;
use crate::site::SharedSite;
use crate::site::page::{Page, PageError, redirect};
use crate::site::session::{SignedForm, SignedIn};

const NO_SUCH_SERVICE: &str = "No service of that name takes an account of yours.";
const NO_LONGER_ADMITTED: &str = "Nothing was connected, as your access has just ended.";
const NOT_BEGUN_HERE: &str = "Nothing was connected. You did not begin this login in your present \
    session, or it has expired or been used. To connect a service, begin on your account page.";

pub async fn ask(
    State(site): State<SharedSite>,
    Path(name): Path<String>,
    user: SignedIn,
    head: Parts,
) -> Result<Page, PageError> {
    let visit = site.visit(&head);
    let principal = &user.identity.name;
    let tag = visit.parameter("for");
    if tag.is_some_and(|tag| !is_link_for(&site.service.store, &tag, principal)) {
        let why = format!(
            "This link was made for someone else, and you are signed in as {principal}. Nothing \
             you connect can go to them. If the link is yours, sign out, and sign in as the person \
             that your client calls as."
        );
        return Err(refusal(&visit, StatusCode::FORBIDDEN, why));
    }
    let namespace = service(&visit, &user, &name).await?;
    connect_page(&visit, &user, &namespace, None).await
}

pub async fn begin(
    State(site): State<SharedSite>,
    Path(name): Path<String>,
    head: Parts,
    SignedForm { user, fields }: SignedForm,
) -> Result<Response, PageError> {
    let visit = site.visit(&head);
    let namespace = service(&visit, &user, &name).await?;
    let accounts = site.service.engine.accounts();
    if let Some(upstream) = OAuthUpstream::of(&namespace) {
        let callback = format!("{}/account/callback/{name}", visit.base);
        let page = BrowserLogin::begin(accounts, &upstream, visitor(&user), callback).await;
        return Ok(redirect(page.map_err(|cause| failure(&visit, &name, &cause))?.as_str()));
    }
    let key = AccountKey::of(&namespace, Some(&user.identity.name));
    let key = key.ok_or_else(|| refusal(&visit, StatusCode::NOT_FOUND, NO_SUCH_SERVICE))?;
    match accounts.paste_token(&key, fields.get("token").map_or("", String::as_str)).await {
        Ok(()) => Ok(connected(&visit, user, &name)),
        Err(PastedTokenError::Account(error)) => Err(error.into()),
        Err(problem) => {
            let page = connect_page(&visit, &user, &namespace, Some(problem)).await?;
            Ok(page.status(StatusCode::BAD_REQUEST).into_response())
        }
    }
}

/// Nobody is sent to sign in from here: a new session could not be the one that began the login.
pub async fn come_back(State(site): State<SharedSite>, head: Parts) -> Result<Response, PageError> {
    let visit = site.visit(&head);
    let accounts = site.service.engine.accounts();
    let query = head.uri.query().unwrap_or_default();
    let here = format!("{}{}", visit.base, head.uri.path());
    let user = SignedIn::of(&site, &visit).await?;
    let login = BrowserLogin::take(accounts, user.as_ref().map(visitor), &here, query).await?;
    let Some((user, login)) = user.zip(login) else {
        return Err(refusal(&visit, StatusCode::FORBIDDEN, NOT_BEGUN_HERE));
    };
    let namespace = service(&visit, &user, &login.namespace).await?;
    let upstream = OAuthUpstream::of(&namespace);
    let upstream =
        upstream.ok_or_else(|| refusal(&visit, StatusCode::NOT_FOUND, NO_SUCH_SERVICE))?;
    let name = &namespace.name;
    login
        .finish(accounts, &upstream, query)
        .await
        .map_err(|cause| failure(&visit, name, &cause))?;
    // Offboarding must not leave an account behind that was stored while it ran.
    if !site.service.engine.admits(&user.identity).await? {
        accounts.disconnect(name, Some(&user.identity.name), Some(&upstream)).await?;
        return Err(refusal(&visit, StatusCode::FORBIDDEN, NO_LONGER_ADMITTED));
    }
    Ok(connected(&visit, user, name))
}

/// A person may remove their account even for a service that they can no longer use.
pub async fn disconnect(
    State(site): State<SharedSite>,
    Path(name): Path<String>,
    head: Parts,
    SignedForm { user, .. }: SignedForm,
) -> Result<Response, PageError> {
    let visit = site.visit(&head);
    let upstream = visit.config.namespace(&name).and_then(|own| OAuthUpstream::of(own));
    let accounts = site.service.engine.accounts().clone();
    // In a task, so that a closed tab does not leave a login removed and not revoked.
    let removal = tokio::spawn(async move {
        accounts.disconnect(&name, Some(&user.identity.name), upstream.as_ref()).await
    });
    let stopping = |_| PageError::new(StatusCode::SERVICE_UNAVAILABLE, "The gateway is stopping.");
    let Some(removed) = removal.await.map_err(stopping)?? else {
        return Ok(redirect(&format!("{}{PAGE}", visit.base)));
    };
    let namespace = &removed.namespace;
    if let Revocation::Failed(why) = &removed.revocation {
        tracing::warn!(namespace, "a login is removed, and could not be revoked: {why}");
    }
    let outcome = if removed.revocation == Revocation::Done { "revoked" } else { "disconnected" };
    Ok(redirect(&format!("{}{PAGE}?{outcome}={namespace}", visit.base)))
}

async fn connect_page(
    visit: &Visit<'_>,
    user: &SignedIn,
    namespace: &Namespace,
    problem: Option<PastedTokenError>,
) -> Result<Page, PageError> {
    let name = &namespace.name;
    let account = visit.service.engine.accounts().summary(namespace, &user.identity.name).await?;
    let body = html! {
        section {
            dl {
                dt { "Signed in as" } dd { strong { (user.identity.name) } }
                dt { "Service" } dd { (name) ", at " (services::place(namespace)) }
                dt { "Now" } dd { (services::badge(account.as_ref())) }
            }
            p {
                "The gateway will use the account that you connect for your own calls to " (name)
                ", and for no other calls. You can disconnect it at any time."
            }
            @if let Some(problem) = problem {
                p.notice.bad role="alert" { "Nothing was connected: " (problem) "." }
            }
            form.stack method="post" action={ (visit.base) "/account/connect/" (name) } {
                (user.csrf_field())
                @if !services::takes_login(namespace) { (token_field(namespace)) }
                div.row {
                    button.primary { "Connect " (name) }
                    a.button href={ (visit.base) (PAGE) } { "Cancel" }
                }
            }
        }
    };
    let page = Page::new(format!("Connect {name}"), body);
    Ok(if services::takes_login(namespace) { page.forms_may_leave() } else { page })
}

fn token_field(namespace: &Namespace) -> Markup {
    let kind = namespace.account().map(|account| &account.kind);
    html! {
        @if let Some(AccountKind::PastedToken { help: Some(help) }) = kind { p { (help) } }
        label {
            "Your personal token for " (namespace.name)
            input type="password" name="token" required autofocus autocomplete="off";
        }
    }
}

/// A service that is hidden from the user is refused as one that does not exist.
async fn service(
    visit: &Visit<'_>,
    user: &SignedIn,
    name: &str,
) -> Result<Arc<Namespace>, PageError> {
    let found = services::of(visit, user).await?.into_iter().find(|own| own.name == name);
    found.ok_or_else(|| refusal(visit, StatusCode::NOT_FOUND, NO_SUCH_SERVICE))
}

fn visitor(user: &SignedIn) -> Visitor<'_> {
    Visitor { principal: &user.identity.name, session_id: &user.session_id }
}

fn connected(visit: &Visit<'_>, user: SignedIn, name: &str) -> Response {
    // This may be the first account with which the server's tools can be listed. Clients that are
    // connected then hear of them without asking.
    let engine = Arc::clone(&visit.service.engine);
    tokio::spawn(async move { engine.list_as(&user.identity, &Endpoint::default()).await });
    redirect(&format!("{}{PAGE}?connected={name}", visit.base))
}

fn refusal(visit: &Visit<'_>, status: StatusCode, why: impl ToString) -> PageError {
    PageError::new(status, why).link("Go to your account", format!("{}{PAGE}", visit.base))
}

fn failure(visit: &Visit<'_>, namespace: &str, cause: &UpstreamError) -> PageError {
    let cause = visit.config.secrets.redact(&cause.message);
    tracing::warn!(namespace, "an account was not connected: {cause}");
    let why = format!("{namespace} was not connected: {cause}.");
    let again = format!("{}/account/connect/{namespace}", visit.base);
    PageError::new(StatusCode::BAD_REQUEST, why).link("Try again", again)
}
