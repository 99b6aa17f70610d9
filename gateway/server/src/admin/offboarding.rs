//! Offboarding.

use axum::extract::State;
use axum::{Extension, Json};
use http::StatusCode;
use serde::Deserialize;
use toolgate_ops::Operator;
use toolgate_ops::offboarding::{self, OffboardError, Offboarded};
use utoipa::{IntoParams, ToSchema};

use super::SharedAdmin;
use super::error::ApiError;
use super::extract::{JsonBody, PathParams};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PrincipalPath {
    /// The principal's name.
    name: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OffboardBody {
    /// Why, for the ledger.
    #[schema(nullable = false)]
    reason: Option<String>,
}

/// Suspend a principal, and remove its keys, sessions, clients, approvals and accounts
#[utoipa::path(
    post,
    path = "/api/principals/{name}/offboard",
    operation_id = "offboard",
    params(PrincipalPath),
    request_body = Option<OffboardBody>,
    responses((status = OK, body = Offboarded)),
)]
pub async fn offboard(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(PrincipalPath { name }): PathParams<PrincipalPath>,
    JsonBody(OffboardBody { reason }): JsonBody<OffboardBody>,
) -> Result<Json<Offboarded>, ApiError> {
    let snapshot = admin.service.engine.snapshot();
    let store = &admin.service.store;
    let done = offboarding::offboard(&snapshot.config, store, &name, reason.as_deref(), &operator);
    Ok(Json(done.await?))
}

impl From<OffboardError> for ApiError {
    fn from(error: OffboardError) -> Self {
        match error {
            OffboardError::Refused(refusal) => refusal.into(),
            OffboardError::Unfinished { .. } => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            OffboardError::UnreadableKey(_) => Self::new(StatusCode::CONFLICT, error),
        }
    }
}
