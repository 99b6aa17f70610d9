//! Who may use the admin API.
//!
//! Every request for data needs an operator's credential, whose principal is not suspended and
//! whose role reaches far enough. Even that a route does not exist is told only to an operator.
//!
//! Each handler that shows or acts on calls must also keep to the operator's
//! [visibility](OperatorLogin::visibility).

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use http::StatusCode;
use http::request::Parts;
use serde::Serialize;
use toolgate_config::Role;
use toolgate_ops::Operator;
use toolgate_store::StoreError;
use utoipa::ToSchema;

use super::error::ApiError;
use super::{AdminState, PeerAddress, SharedAdmin, schemas};
use crate::http::auth::OperatorLogin;
use crate::http::challenge::AuthChallenge;

impl AdminState {
    /// Checks the request's session or credential, and nothing else.
    pub(super) async fn authenticate(&self, head: &Parts) -> Result<OperatorLogin, ApiError> {
        match self.session_login(head).await? {
            Some(login) => Ok(login),
            None => self.check_credential(head).await,
        }
    }

    /// Checks what was sent as `Authorization`, for which no session passes.
    pub(super) async fn check_credential(&self, head: &Parts) -> Result<OperatorLogin, ApiError> {
        let Some(&PeerAddress(peer)) = head.extensions.get() else {
            return Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "The peer is unknown"));
        };
        let gateway = &self.service.engine.snapshot().config.gateway;
        let login = self.authenticator.operator(gateway, &head.headers, peer).await;
        login.map_err(|denied| AuthChallenge::new(&denied, gateway, None).into())
    }

    /// Checks the request's session or credential, and that its principal is not suspended.
    pub(super) async fn admit(&self, head: &Parts) -> Result<OperatorLogin, ApiError> {
        self.unless_suspended(self.authenticate(head).await?).await
    }

    pub(super) async fn unless_suspended(
        &self,
        login: OperatorLogin,
    ) -> Result<OperatorLogin, ApiError> {
        if let Some(identity) = &login.identity
            && !self.service.engine.admits(identity).await?
        {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "You are suspended"));
        }
        Ok(login)
    }
}

/// Lets only operators with at least `role` through. Handlers find the [`OperatorLogin`] and the
/// [`Operator`] among the request's extensions.
pub async fn require_role(
    State((admin, role)): State<(SharedAdmin, Role)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let login = admin.admit(&head).await?;
    let own = login.operator.role;
    if own < role {
        let why = format!("This needs the role {}, and yours is {}", role.as_str(), own.as_str());
        return Err(ApiError::new(StatusCode::FORBIDDEN, why));
    }
    head.extensions.insert(login.operator.clone());
    head.extensions.insert(login);
    let is_action = !head.method.is_safe();
    let response = next.run(Request::from_parts(head, body));
    if !is_action {
        return Ok(response.await);
    }
    // In a task of its own, so that a disconnect cannot stop an action before it is recorded.
    let permit = Arc::clone(&admin.actions).acquire_owned().await;
    let action = admin.service.tasks.spawn(async move {
        let _permit = permit;
        response.await
    });
    Ok(action.await.map_err(|_| StoreError::Closed)?)
}

pub async fn no_such_route(State(admin): State<SharedAdmin>, head: Parts) -> ApiError {
    match admin.admit(&head).await {
        Ok(_) => ApiError::new(StatusCode::NOT_FOUND, "The admin API has no such route"),
        Err(refusal) => refusal,
    }
}

#[derive(Serialize, ToSchema)]
pub struct Me {
    /// Null for the state folder's token and the sessions that come of it.
    #[schema(required)]
    principal: Option<String>,
    #[schema(schema_with = schemas::role)]
    role: &'static str,
    /// The only groups whose calls the operator sees. Absent if there is no such limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    teams: Option<Vec<String>>,
}

/// Who the credential stands for
#[utoipa::path(get, path = "/api/me", operation_id = "whoAmI", responses((status = OK, body = Me)))]
pub async fn who_am_i(Extension(login): Extension<OperatorLogin>) -> Json<Me> {
    let teams = login.visibility().groups().map(<[String]>::to_vec);
    let Operator { principal, role, .. } = login.operator;
    Json(Me { principal: principal.map(|own| own.name), role: role.as_str(), teams })
}
