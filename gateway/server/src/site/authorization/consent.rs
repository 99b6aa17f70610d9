//! The authorization endpoint: a person's consent to a client, and their trip to the provider.
//!
//! The provider knows only the gateway, and may let a person through unasked whichever client has
//! sent them. So consent comes first, and the trip's cookie is set only once it is given. The form
//! carries the checked request, encrypted, and is good only in the browser that was shown it.

use std::time::{Duration, SystemTime};

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toolgate_core::Digest;
use toolgate_oauth::server::{
    AuthorizationRequest, Destination, ErrorCode, OAuthError, Params, RefusedRequest,
};
use toolgate_wire::text::head;

use super::{CONSENT, provenance, settings_of};
use crate::browser::{SignedOn, Visit};
use crate::site::SharedSite;
use crate::site::page::{Page, PageError, redirect};
use crate::site::session::{SignedIn, read_form};
use crate::site::sign_in::AfterSignOn;

/// Holds a random value that ties a form to its browser. It says nothing of consent.
const FORM_COOKIE: &str = "form";
const FORM_PURPOSE: &str = "consent form 1";
const FORM_LIFETIME: Duration = Duration::from_secs(30 * 60);
const MAX_REASON_BYTES: usize = 100;
const RETURN_TO_CLIENT: &str = "Return to the client";
const STALE_FORM: &str = "This form has expired or was not shown in this browser, so nothing was \
    allowed. Signing in needs cookies. Start again from your client.";

/// A request that is on its way through the provider.
#[derive(Serialize, Deserialize)]
pub struct Approved {
    request: AuthorizationRequest,
    /// Whose earlier consent let it skip the form. `None` if the form was answered.
    remembered_for: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ConsentForm {
    request: AuthorizationRequest,
    /// The hash of the browser's [`FORM_COOKIE`].
    browser: String,
    expires: SystemTime,
}

pub async fn authorize(State(site): State<SharedSite>, head: Parts) -> Result<Response, PageError> {
    let visit = site.visit(&head);
    let settings = settings_of(&visit.config)?;
    let server = &site.authenticator.server;
    let params = Params::parse(head.uri.query().unwrap_or_default().as_bytes());
    let request = match server.read_request(&settings, &visit.base, &params).await {
        Ok(request) => request,
        Err(refused) => return refuse(&visit.base, refused),
    };
    let wants_form = params.all("prompt").any(|all| all.split(' ').any(|one| one == "consent"));
    if !wants_form
        && let Some(user) = SignedIn::of(&site, &visit).await?
        && server.has_consent(&user.identity.name, &request).await?
    {
        return go_to_provider(&visit, request, Some(user.identity.name)).await;
    }
    ask(&visit, request).await
}

pub async fn decide(State(site): State<SharedSite>, post: Request) -> Result<Response, PageError> {
    let (head, body) = post.into_parts();
    let fields = read_form(&site, &head, body).await?;
    let visit = site.visit(&head);
    settings_of(&visit.config)?;
    let encrypted = fields.get("request").map_or("", String::as_str);
    let Some(request) = request_of_form(&visit, encrypted).await else {
        return Err(PageError::new(StatusCode::FORBIDDEN, STALE_FORM));
    };
    if fields.get("decision").is_some_and(|decision| decision == "allow") {
        return go_to_provider(&visit, request, None).await;
    }
    let denied = ErrorCode::AccessDenied.because("the person did not allow it");
    Ok(redirect(&request.callback.with_error(&visit.base, &denied)))
}

/// Sends the code to the client, now that the provider has said who has consented.
pub async fn after_sign_on(
    visit: &Visit<'_>,
    Approved { request, remembered_for }: Approved,
    signed_on: Result<SignedOn, PageError>,
    cookies: &mut HeaderMap,
) -> Result<Response, PageError> {
    let settings = settings_of(&visit.config)?;
    let denied =
        |why| request.callback.with_error(&visit.base, &ErrorCode::AccessDenied.because(why));
    let signed_on = match (signed_on, visit.parameter("error")) {
        (Ok(signed_on), _) => signed_on,
        // The person has cancelled there, or has been told why, and the client is still waiting.
        (Err(_), Some(code)) => {
            let code = head(&code, MAX_REASON_BYTES);
            return Ok(redirect(&denied(format!("the identity provider answered {code}"))));
        }
        (Err(page), None) => {
            return Err(page.link(RETURN_TO_CLIENT, denied("signing in has failed".into())));
        }
    };
    visit.begin_session(signed_on.new_session(), cookies).await?;
    let login = signed_on.login;
    let server = &visit.authenticator.server;
    // Someone else may have signed in at the provider, or the consent been revoked meanwhile.
    if let Some(name) = remembered_for
        && (name != login.name || !server.has_consent(&name, &request).await?)
    {
        return ask(visit, request).await;
    }
    Ok(redirect(&match server.issue_code(&settings, &request, login).await {
        Ok(code) => request.callback.with_code(&visit.base, &code),
        Err(error) => request.callback.with_error(&visit.base, &error),
    }))
}

async fn go_to_provider(
    visit: &Visit<'_>,
    request: AuthorizationRequest,
    remembered_for: Option<String>,
) -> Result<Response, PageError> {
    let approved = Box::new(Approved { request, remembered_for });
    visit.begin_sign_on(AfterSignOn::Authorize(approved), true).await
}

/// Anyone can register any site, so a browser is sent to none unasked. That would make the gateway
/// an open redirector.
fn refuse(base: &str, refused: RefusedRequest) -> Result<Response, PageError> {
    let RefusedRequest { error, callback } = refused;
    let page = refusal_page(&error);
    let Some(callback) = callback else { return Err(page) };
    let address = callback.with_error(base, &error);
    match Destination::of(&callback.redirect_uri) {
        Ok(Destination::Loopback) => Ok(redirect(&address)),
        _ => Err(page.link(RETURN_TO_CLIENT, address)),
    }
}

fn refusal_page(error: &OAuthError) -> PageError {
    let status = match error.code {
        ErrorCode::TemporarilyUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    };
    PageError::new(
        status,
        format!("This client cannot sign in ({}): {error}.", error.code.as_str()),
    )
}

async fn ask(visit: &Visit<'_>, request: AuthorizationRequest) -> Result<Response, PageError> {
    // The cookie stays as it is, so that a form in another tab stays good.
    let cookie = match visit.cookie(FORM_COOKIE) {
        Some(cookie) => cookie,
        None => toolgate_oauth::random_text().map_err(internal_error)?,
    };
    let form = ConsentForm {
        request,
        browser: Digest::of(&cookie).hex(),
        expires: SystemTime::now() + FORM_LIFETIME,
    };
    let text = serde_json::to_string(&form).map_err(internal_error)?;
    let encrypted = visit.service.store.encrypt_text(FORM_PURPOSE, &text).await?;
    let provider = settings_of(&visit.config)?.provider;
    let scopes = visit.sign_on_scopes(true).await?.join(" ");
    let body = html! {
        (description(&form.request, &visit.base))
        p {
            "You will sign in at " strong { (provider.issuer) } ", where the gateway asks for "
            code { (scopes) } "."
        }
        form.row method="post" action={ (visit.base) (CONSENT) } {
            input type="hidden" name="request" value=(encrypted);
            button.primary name="decision" value="allow" { "Allow" }
            button name="decision" value="deny" { "Deny" }
        }
    };
    let mut response = Page::new("Allow this client?", body).forms_may_leave().into_response();
    visit.set_cookie(response.headers_mut(), FORM_COOKIE, &cookie, FORM_LIFETIME);
    Ok(response)
}

fn internal_error(error: impl ToString) -> PageError {
    PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error)
}

fn description(request: &AuthorizationRequest, base: &str) -> Markup {
    let uri = &request.callback.redirect_uri;
    html! {
        p {
            strong { bdi { (request.client.name) } } " wants to use the tools at "
            code { (base) (request.endpoint.as_deref().unwrap_or("/mcp")) }
            " as you, with the accounts that you have connected."
        }
        section {
            p { (provenance(&request.client)) "." }
            p { "Access goes to " code { (uri) } }
        }
        p.notice.warn {
            @match Destination::of(uri) {
                Ok(Destination::Site(host)) => { "That is the site " strong { (host) } ". " }
                Ok(Destination::App(scheme)) => {
                    "That is whichever program opens " strong { (scheme) ":" }
                    " links on your computer. "
                }
                Ok(Destination::Loopback) | Err(_) => {
                    "That is a program on your own computer, and the gateway cannot tell which. "
                }
            }
            "Allow it only if you have just begun to sign in from this client."
        }
    }
}

async fn request_of_form(visit: &Visit<'_>, encrypted: &str) -> Option<AuthorizationRequest> {
    let text = visit.service.store.decrypt_text(FORM_PURPOSE, encrypted).await?;
    let ConsentForm { request, browser, expires } = serde_json::from_str(&text).ok()?;
    let is_same_browser = Digest::of(&visit.cookie(FORM_COOKIE)?).hex() == browser;
    (is_same_browser && SystemTime::now() < expires).then_some(request)
}
