//! The part of a person's page that lists the clients which they have authorized.

use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use toolgate_oauth::server::AuthorizedClient;

use super::{REVOKE_CLIENT, provenance};
use crate::site::page::{PageError, redirect, utc};
use crate::site::session::{SignedForm, SignedIn};
use crate::site::{BaseUrl, SharedSite, SiteState};

/// Empty unless the gateway is an authorization server.
pub async fn clients_section(
    site: &SiteState,
    base: &str,
    user: &SignedIn,
) -> Result<Markup, PageError> {
    if !site.config().gateway.is_authorization_server() {
        return Ok(Markup::default());
    }
    let clients = site.authenticator.server.clients_of(&user.identity.name).await?;
    Ok(html! {
        section {
            h2 { "Authorized clients" }
            @if clients.is_empty() {
                p.muted { "No client is signed in as you." }
            } @else {
                table {
                    tr { th { "Client" } th { "Access went to" } th { "Last active" } th {} }
                    @for client in &clients { (row(client, base, user)) }
                }
            }
        }
    })
}

fn row(authorized: &AuthorizedClient, base: &str, user: &SignedIn) -> Markup {
    let AuthorizedClient { client, redirect_uri, last_active, is_signed_in } = authorized;
    html! {
        tr {
            td { bdi { (client.name) } br; small { (provenance(client)) } }
            td { code { (redirect_uri) } }
            td {
                (utc(*last_active))
                @if !is_signed_in { br; small { "Signed out" } }
            }
            td {
                form method="post" action={ (base) (REVOKE_CLIENT) } {
                    (user.csrf_field())
                    input type="hidden" name="client" value=(client.key);
                    button.danger aria-label={ "Revoke " (client.name) } { "Revoke" }
                }
            }
        }
    }
}

pub async fn revoke(
    State(site): State<SharedSite>,
    BaseUrl(base): BaseUrl,
    SignedForm { user, fields }: SignedForm,
) -> Result<Response, PageError> {
    let Some(key) = fields.get("client") else {
        return Err(PageError::new(StatusCode::BAD_REQUEST, "The form names no client."));
    };
    site.authenticator.server.revoke_client(&user.identity.name, key).await?;
    Ok(redirect(&format!("{base}/account")))
}
