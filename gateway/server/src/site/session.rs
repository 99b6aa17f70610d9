//! The extractors that say who is signed in to the site.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use maud::{Markup, html};
use toolgate_config::LOCAL_PRINCIPAL;
use toolgate_core::{Digest, Holder, Identity, Proof};
use toolgate_policy::Principal;
use url::form_urlencoded;

use super::page::{PageError, redirect};
use super::{SharedSite, SiteState};
use crate::browser::{OpenSession, Visit};

const CSRF_FIELD: &str = "csrf_token";
const FOREIGN_FORM: &str = "This form was sent from another site, so nothing was done.";
const STALE_FORM: &str =
    "This form is not from your present session, so nothing was done. Go back and reload the page.";

/// The person whose session a request came with. A GET without one is sent through sign-in, and
/// back to the same address.
pub struct SignedIn {
    pub identity: Identity,
    pub principal: Arc<Principal>,
    /// Names the session, and is no secret.
    pub session_id: String,
    pub csrf_token: String,
}

/// A form that the signed-in person has sent from one of the site's own pages.
pub struct SignedForm {
    pub user: SignedIn,
    pub fields: HashMap<String, String>,
}

impl SignedIn {
    /// The hidden field that each form needs.
    pub fn csrf_field(&self) -> Markup {
        html! { input type="hidden" name=(CSRF_FIELD) value=(self.csrf_token); }
    }

    /// `None` if nobody is signed in.
    pub async fn of(site: &SiteState, visit: &Visit<'_>) -> Result<Option<Self>, PageError> {
        let gateway = &visit.config.gateway;
        let (identity, session_id) = if gateway.is_open_on(site.is_exposed) {
            (Some(Identity { name: LOCAL_PRINCIPAL.into(), proof: Proof::None }), String::new())
        } else if let Some(session) = visit.session().await? {
            (identity_of(visit, &session), session.record.id)
        } else {
            return Ok(None);
        };
        let Some(identity) = identity else { return Ok(None) };
        let Some(principal) = gateway.principals.resolve(&identity) else { return Ok(None) };
        if !site.service.engine.admits(&identity).await? {
            return Ok(None);
        }
        let csrf_token = visit.csrf_token(&session_id);
        Ok(Some(Self { identity, principal, session_id, csrf_token }))
    }
}

fn identity_of(visit: &Visit<'_>, session: &OpenSession) -> Option<Identity> {
    visit.provider_identity(session).or_else(|| {
        let name = &session.record.principal;
        let key = session.key_among(&visit.config.gateway.principals.account(name)?.keys)?;
        Some(Identity { name: name.clone(), proof: Proof::Key(key) })
    })
}

impl FromRequestParts<SharedSite> for SignedIn {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, site: &SharedSite) -> Result<Self, Response> {
        let visit = site.visit(head);
        let user = Self::of(site, &visit).await.map_err(IntoResponse::into_response)?;
        user.ok_or_else(|| {
            let sign_in = format!("{}/signin", visit.base);
            if !head.method.is_safe() {
                let why = "Your session has ended, so nothing was done.";
                let error = PageError::new(StatusCode::FORBIDDEN, why);
                return error.link("Sign in again", sign_in).into_response();
            }
            let here = head.uri.path_and_query().map_or("/", |target| target.as_str());
            let next = String::from_iter(form_urlencoded::byte_serialize(here.as_bytes()));
            redirect(&format!("{sign_in}?next={next}"))
        })
    }
}

impl FromRequest<SharedSite> for SignedForm {
    type Rejection = Response;

    async fn from_request(request: Request, site: &SharedSite) -> Result<Self, Response> {
        let (mut head, body) = request.into_parts();
        let user = SignedIn::from_request_parts(&mut head, site).await?;
        let fields = read_form(site, &head, body).await.map_err(IntoResponse::into_response)?;
        let sent = fields.get(CSRF_FIELD).map(|token| Digest::of(token));
        if sent != Some(Digest::of(&user.csrf_token)) {
            return Err(PageError::new(StatusCode::FORBIDDEN, STALE_FORM).into_response());
        }
        Ok(Self { user, fields })
    }
}

/// The fields of a form, unless another origin's page has sent it.
pub async fn read_form(
    site: &SiteState,
    head: &Parts,
    body: Body,
) -> Result<HashMap<String, String>, PageError> {
    if !site.visit(head).is_same_origin() {
        return Err(PageError::new(StatusCode::FORBIDDEN, FOREIGN_FORM));
    }
    let body = site.bodies.read(body, Holder::Sole).await?;
    Ok(form_urlencoded::parse(&body.bytes).into_owned().collect())
}
