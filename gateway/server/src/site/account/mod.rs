//! A person's own page: the services that they have connected, how to connect their client, and
//! their calls. All of it is about whoever is signed in, and nothing in a request names another.

mod calls;
mod connect;
mod services;
mod setup;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use http::request::Parts;
use maud::{Markup, html};
use toolgate_core::Proof;
use toolgate_oauth::AccountError;

use super::SharedSite;
use super::page::{Page, PageError};
use super::session::SignedIn;

const PAGE: &str = "/account";

pub fn routes() -> Router<SharedSite> {
    Router::new()
        .route(PAGE, get(overview))
        .route("/account/", get(overview))
        .route("/account/calls", get(calls::page))
        .route("/account/connect/{namespace}", get(connect::ask).post(connect::begin))
        .route("/account/disconnect/{namespace}", post(connect::disconnect))
        .route("/account/callback/{namespace}", get(connect::come_back))
}

async fn overview(
    State(site): State<SharedSite>,
    user: SignedIn,
    head: Parts,
) -> Result<Page, PageError> {
    let visit = site.visit(&head);
    let body = html! {
        (who(&visit.base, &user))
        (services::section(&visit, &user).await?)
        (setup::section(&visit, &user))
        (super::authorization::clients_section(&site, &visit.base, &user).await?)
        (calls::section(&visit, &user).await?)
    };
    Ok(Page::new("Your account", body).forms_may_leave())
}

fn who(base: &str, user: &SignedIn) -> Markup {
    let groups = &user.principal.groups;
    html! {
        form.row method="post" action={ (base) "/signout" } {
            p {
                "You are signed in as " strong { (user.identity.name) }
                @if !groups.is_empty() { ", in " (groups.join(", ")) }
                "."
            }
            // An open gateway has no sessions.
            @if !matches!(user.identity.proof, Proof::None) {
                (user.csrf_field())
                button { "Sign out" }
            }
        }
    }
}

impl From<AccountError> for PageError {
    fn from(error: AccountError) -> Self {
        if let AccountError::Store(error) = error {
            return error.into();
        }
        tracing::warn!("an account cannot be read or changed: {error}");
        let why = "The gateway cannot read or change your account just now; its log says why.";
        Self::new(http::StatusCode::SERVICE_UNAVAILABLE, why)
    }
}
