//! The console's sessions: how one begins, what a request must bring, and how one ends.
//!
//! A session has two halves: a cookie, and a CSRF token that is handed over once, as the session
//! begins. A browser sends the cookie to every port of the host, and so to any program that can
//! listen there, but keeps the token for the console's origin alone. Nothing can be changed without
//! both. A session that began with a link or a credential, as on a developer's machine, cannot be
//! read with less either. A program gets both halves as one bearer token.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::json;
use toolgate_core::Digest;
use toolgate_oauth::Invalid;
use toolgate_ops::Operator;
use toolgate_ops::sessions::{self, Realm, SessionProof};
use toolgate_policy::Principal;
use utoipa::ToSchema;

use super::error::ApiError;
use super::{AdminState, SharedAdmin};
use crate::browser::{NewSession, OpenSession, Visit, with_cookies};
use crate::http::auth::{Denied, OperatorLogin, bearer_text};
use crate::http::challenge::{AuthChallenge, own_origin};
use crate::http::origin;
use crate::site::page::{PageError, redirect};

const CSRF_HEADER: &str = "x-csrf-token";
const TOKEN_PREFIX: &str = "console2.";
const NOT_FROM_CONSOLE: &str =
    "A session's cookie needs its X-CSRF-Token, from the console's own origin";

impl AdminState {
    /// The request as one that has come by way of `public_url`, if there is one.
    fn public_visit<'a>(&'a self, head: &'a Parts) -> Visit<'a> {
        let config = Arc::clone(&self.service.engine.snapshot().config);
        let base = match self.public_url(&config.gateway) {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => own_origin(&head.headers, self.is_tls),
        };
        let authenticator = &self.authenticator;
        Visit { service: &self.service, authenticator, config, realm: Realm::Console, base, head }
    }

    /// A link of `toolgate console` and a forwarded port go past the proxy, and their cookie must
    /// fit the address that they use.
    fn visit<'a>(&'a self, head: &'a Parts) -> Visit<'a> {
        let public = self.public_visit(head);
        let base = own_origin(&head.headers, self.is_tls);
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok());
        if !host.is_some_and(origin::is_local) || public.base.starts_with(&format!("{base}/")) {
            return public;
        }
        let direct = Visit { base, ..self.public_visit(head) };
        let is_direct = match head.headers.get(ORIGIN) {
            Some(origin) => *origin == direct.base,
            None => direct.has_session_cookie(),
        };
        if is_direct { direct } else { public }
    }

    /// The operator whose session the request has. `None` if it has none that is still good.
    pub(super) async fn session_login(
        &self,
        head: &Parts,
    ) -> Result<Option<OperatorLogin>, ApiError> {
        let visit = self.visit(head);
        let Some(session) = session_of(&visit).await? else { return Ok(None) };
        let gateway = &visit.config.gateway;
        let proof = session.record.value.proof.clone();
        match &proof {
            SessionProof::AdminToken { sha256 } => Ok(self.authenticator.owner_by_hash(sha256)),
            SessionProof::Key { .. } => {
                let account = gateway.principals.account(&session.record.principal);
                let key = account.and_then(|account| session.key_among(&account.admin_keys));
                let Some(key) = key else { return Ok(None) };
                let refusal =
                    |why: Invalid| AuthChallenge::new(&Denied::Invalid(why), gateway, None);
                Ok(self.authenticator.operator_by_key(gateway, key).await.map_err(refusal)?)
            }
            SessionProof::SignOn { .. } | SessionProof::Token { .. } => {
                let Some(identity) = visit.provider_identity(&session) else { return Ok(None) };
                let Some(principal) = gateway.principals.resolve(&identity) else {
                    return Ok(None);
                };
                let Some(role) = gateway.admin.role_of(&principal, &gateway.principals) else {
                    return Err(ApiError::new(StatusCode::FORBIDDEN, lacks_role(&principal)));
                };
                let operator = Operator::authenticated(gateway, &principal, role);
                Ok(Some(OperatorLogin { identity: Some(identity), operator, proof }))
            }
        }
    }
}

/// The session that a request has brought enough of. A bearer credential goes before a cookie.
async fn session_of(visit: &Visit<'_>) -> Result<Option<OpenSession>, ApiError> {
    let head = visit.head;
    let is_token_of = |session: &OpenSession, sent: &str| {
        Digest::of(sent) == Digest::of(&visit.csrf_token(&session.record.id))
    };
    if let Some(credential) = bearer_text(&head.headers) {
        let halves = credential.strip_prefix(TOKEN_PREFIX).and_then(|rest| rest.split_once('.'));
        let Some((secret, token)) = halves else { return Ok(None) };
        return Ok(visit.session_with(secret).await?.filter(|own| is_token_of(own, token)));
    }
    let Some(session) = visit.session().await? else { return Ok(None) };
    let sent = head.headers.get(CSRF_HEADER).map(|token| token.to_str().unwrap_or_default());
    match sent {
        Some(token) if !is_token_of(&session, token) => Ok(None),
        Some(_) if visit.is_same_origin() => Ok(Some(session)),
        None if head.method.is_safe() => {
            let is_signed_on = matches!(session.record.value.proof, SessionProof::SignOn { .. });
            Ok(is_signed_on.then_some(session))
        }
        _ => Err(ApiError::new(StatusCode::FORBIDDEN, NOT_FROM_CONSOLE)),
    }
}

fn lacks_role(principal: &Principal) -> String {
    let groups = match &principal.missing_groups_claim {
        Some(claim) => format!("The provider did not list your groups in the claim `{claim}`"),
        None if principal.groups.is_empty() => "You are in no group".into(),
        None => {
            let names = Vec::from_iter(principal.groups.iter().map(String::as_str));
            format!("Your groups are {}", names.join(", "))
        }
    };
    format!(
        "`{}` has no role in the console. {groups}. An administrator gives a group its role with \
         `roles` in `[admin]`",
        principal.name
    )
}

fn session_for(login: &OperatorLogin) -> NewSession<'_> {
    let token = login.identity.as_ref().and_then(|identity| identity.token());
    let expires = token.map(|token| token.expires);
    NewSession { principal: login.principal(), proof: login.proof.clone(), expires }
}

/// `GET /signin`: sends the browser to the provider.
pub async fn sign_on(State(admin): State<SharedAdmin>, head: Parts) -> Result<Response, PageError> {
    admin.public_visit(&head).begin_sign_on((), false).await
}

/// `GET /oauth/callback`.
pub async fn come_back(State(admin): State<SharedAdmin>, head: Parts) -> Response {
    let mut cookies = HeaderMap::new();
    let response = after_sign_on(&admin.public_visit(&head), &mut cookies).await;
    with_cookies(response, &cookies)
}

async fn after_sign_on(visit: &Visit<'_>, cookies: &mut HeaderMap) -> Result<Response, PageError> {
    let (pending, ()) = visit.returning(cookies).await?;
    let signed_on = visit.finish_sign_on(&pending).await?;
    let gateway = &visit.config.gateway;
    if gateway.admin.role_of(&signed_on.principal, &gateway.principals).is_none() {
        return Err(visit.refusal(StatusCode::FORBIDDEN, &lacks_role(&signed_on.principal)));
    }
    let secret = visit.begin_session(signed_on.new_session(), cookies).await?;
    // A browser does not send the fragment, so the token reaches no log.
    let token = visit.csrf_token(&sessions::id_of(&secret));
    Ok(redirect(&format!("{}/#csrf_token={token}", visit.base)))
}

/// `POST /signin`: trades a link's ticket or an operator's credential for a browser's session.
pub async fn sign_in(State(admin): State<SharedAdmin>, head: Parts) -> Result<Response, ApiError> {
    let login = match admin.authenticator.redeem(&head.headers).await? {
        Some(owner) => owner,
        None => admin.unless_suspended(admin.check_credential(&head).await?).await?,
    };
    let visit = admin.visit(&head);
    let mut cookies = HeaderMap::new();
    let secret = visit.begin_session(session_for(&login), &mut cookies).await?;
    let token = visit.csrf_token(&sessions::id_of(&secret));
    Ok(with_cookies(Json(json!({ "csrf_token": token })), &cookies))
}

#[derive(Serialize, ToSchema)]
pub struct ConsoleSession {
    token: String,
}

/// Trade a link's ticket for a session of 12 hours
///
/// The ticket of a `toolgate console` link is sent as the credential.
#[utoipa::path(
    post,
    path = "/api/sessions",
    operation_id = "openSession",
    responses((status = OK, body = ConsoleSession)),
)]
pub async fn open_session(
    State(admin): State<SharedAdmin>,
    head: Parts,
) -> Result<Json<ConsoleSession>, ApiError> {
    if let Some(owner) = admin.authenticator.redeem(&head.headers).await? {
        let visit = admin.visit(&head);
        let secret = visit.store_session(session_for(&owner)).await?;
        let token = visit.csrf_token(&sessions::id_of(&secret));
        return Ok(Json(ConsoleSession { token: format!("{TOKEN_PREFIX}{secret}.{token}") }));
    }
    // A bad ticket is a failed login like any other, and is counted as one.
    admin.admit(&head).await?;
    Err(ApiError::bad_request("This takes only the ticket of a link from `toolgate console`"))
}

/// End the session that the request is sent with
///
/// A key or a token stays as it is.
#[utoipa::path(
    delete,
    path = "/api/sessions",
    operation_id = "endSession",
    responses((status = OK, body = Object)),
)]
pub async fn end_session(
    State(admin): State<SharedAdmin>,
    Extension(login): Extension<OperatorLogin>,
    head: Parts,
) -> Result<Response, ApiError> {
    let visit = admin.visit(&head);
    let mut response = Json(json!({})).into_response();
    if let Some(session) = session_of(&visit).await? {
        visit.sign_out(&session.record.id, login.principal(), response.headers_mut()).await?;
    }
    Ok(response)
}
