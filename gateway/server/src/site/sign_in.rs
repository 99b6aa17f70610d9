//! Signing in to the site, at the provider or with a key, and signing out.

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use maud::html;
use serde::{Deserialize, Serialize};
use toolgate_core::Digest;
use toolgate_ops::sessions::SessionProof;

use super::SharedSite;
use super::authorization::{self, Approved};
use super::page::{Page, PageError, redirect};
use super::session::{SignedForm, SignedIn, read_form};
use crate::browser::{CALLBACK, NewSession, Visit, with_cookies};
use crate::http::auth::Denied;

/// Where a person lands who was on the way to nowhere else.
const HOME: &str = "/account";

/// What follows a sign-on at the provider.
#[derive(Serialize, Deserialize)]
pub enum AfterSignOn {
    /// The person goes on to this path of the site.
    Visit(String),
    /// A client gets its code.
    Authorize(Box<Approved>),
}

pub fn routes() -> Router<SharedSite> {
    Router::new()
        .route("/signin", get(sign_in))
        .route("/signin/key", get(ask_for_key).post(sign_in_with_key))
        .route("/signout", get(ask_to_sign_out).post(sign_out))
        .route(CALLBACK, get(come_back))
}

async fn sign_in(State(site): State<SharedSite>, head: Parts) -> Result<Response, PageError> {
    let visit = site.visit(&head);
    let next = local_path(visit.parameter("next"));
    if SignedIn::of(&site, &visit).await?.is_some() {
        return Ok(redirect(&format!("{}{next}", visit.base)));
    }
    if visit.config.gateway.sign_on.is_none() {
        return Ok(key_page(&visit, &next, None).into_response());
    }
    visit.begin_sign_on(AfterSignOn::Visit(next), false).await
}

async fn come_back(State(site): State<SharedSite>, head: Parts) -> Response {
    let mut cookies = HeaderMap::new();
    let response = after_sign_on(&site.visit(&head), &mut cookies).await;
    with_cookies(response, &cookies)
}

async fn after_sign_on(visit: &Visit<'_>, cookies: &mut HeaderMap) -> Result<Response, PageError> {
    let (pending, next) = visit.returning(cookies).await?;
    let signed_on = visit.finish_sign_on(&pending).await;
    match next {
        AfterSignOn::Visit(path) => {
            visit.begin_session(signed_on?.new_session(), cookies).await?;
            Ok(redirect(&format!("{}{path}", visit.base)))
        }
        AfterSignOn::Authorize(approved) => {
            authorization::after_sign_on(visit, *approved, signed_on, cookies).await
        }
    }
}

async fn ask_for_key(State(site): State<SharedSite>, head: Parts) -> Page {
    let visit = site.visit(&head);
    key_page(&visit, &local_path(visit.parameter("next")), None)
}

async fn sign_in_with_key(
    State(site): State<SharedSite>,
    request: Request,
) -> Result<Response, PageError> {
    let (head, body) = request.into_parts();
    let mut fields = read_form(&site, &head, body).await?;
    let visit = site.visit(&head);
    let next = local_path(fields.remove("next"));
    let key = fields.get("key").map_or("", |key| key.trim());
    let refuse =
        |status, why| Ok(key_page(&visit, &next, Some(why)).status(status).into_response());
    let holder = site.authenticator.pasted_key(&visit.config.gateway, key, visit.address()).await;
    let identity = match holder {
        Ok(identity) => identity,
        Err(Denied::Throttled) => {
            let why = "Too many sign-ins from this address have failed. Try again in a minute.";
            return refuse(StatusCode::TOO_MANY_REQUESTS, why);
        }
        Err(_) => return refuse(StatusCode::FORBIDDEN, "This key is not known, or is revoked."),
    };
    if !site.service.engine.admits(&identity).await? {
        return refuse(StatusCode::FORBIDDEN, "This key's principal is suspended.");
    }
    let proof = SessionProof::Key { sha256: Digest::of(key).hex() };
    let session = NewSession { principal: &identity.name, proof, expires: None };
    let mut response = redirect(&format!("{}{next}", visit.base));
    visit.begin_session(session, response.headers_mut()).await?;
    Ok(response)
}

fn key_page(visit: &Visit<'_>, next: &str, problem: Option<&str>) -> Page {
    let body = html! {
        @if let Some(problem) = problem {
            p.notice.bad role="alert" { (problem) }
        }
        section {
            form.stack method="post" action={ (visit.base) "/signin/key" } {
                input type="hidden" name="next" value=(next);
                label {
                    "The key that your client uses for this gateway"
                    input type="password" name="key" autocomplete="off" required autofocus;
                }
                p { button.primary { "Sign in" } }
            }
        }
    };
    Page::new("Sign in", body)
}

async fn ask_to_sign_out(State(site): State<SharedSite>, head: Parts) -> Result<Page, PageError> {
    let visit = site.visit(&head);
    let Some(user) = SignedIn::of(&site, &visit).await? else {
        return Ok(signed_out_page(&visit));
    };
    let body = html! {
        p { "You are signed in as " strong { (user.identity.name) } "." }
        form method="post" action={ (visit.base) "/signout" } {
            (user.csrf_field())
            button.primary { "Sign out" }
        }
    };
    Ok(Page::new("Sign out", body))
}

async fn sign_out(
    State(site): State<SharedSite>,
    head: Parts,
    SignedForm { user, .. }: SignedForm,
) -> Result<Response, PageError> {
    let visit = site.visit(&head);
    let mut response = signed_out_page(&visit).into_response();
    visit.sign_out(&user.session_id, &user.identity.name, response.headers_mut()).await?;
    Ok(response)
}

fn signed_out_page(visit: &Visit<'_>) -> Page {
    let body = html! {
        p { "This browser is not signed in to the gateway." }
        p.row {
            a.button.primary href={ (visit.base) "/signin" } { "Sign in" }
            @if visit.config.gateway.sign_on.is_some() {
                a href={ (visit.base) "/signin/key" } { "Use a key" }
            }
        }
    };
    Page::new("Signed out", body)
}

/// A path that cannot lead off the site once the base URL is put before it.
fn local_path(wanted: Option<String>) -> String {
    let is_own = |target: &String| {
        let path = target.split('?').next().unwrap_or_default();
        // Browsers resolve `..`, however it is spelled, which could leave a proxy's prefix.
        let has_dots = path.to_lowercase().replace("%2e", ".").contains("..");
        path.starts_with('/')
            && super::serves(path)
            && !has_dots
            && target.chars().all(|c| c.is_ascii_graphic())
    };
    wanted.filter(is_own).unwrap_or_else(|| HOME.into())
}
