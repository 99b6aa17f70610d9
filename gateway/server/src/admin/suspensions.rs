//! Suspensions.

use axum::extract::State;
use axum::{Extension, Json};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use toolgate_core::cpu_heavy;
use toolgate_engine::Snapshot;
use toolgate_ops::Operator;
use toolgate_ops::suspensions::{self, NameLookup};
use toolgate_store::{Suspension, Target};
use utoipa::{IntoParams, ToSchema};

use super::error::ApiError;
use super::extract::{JsonBody, PathParams};
use super::{SharedAdmin, schemas};

const UNKNOWN_KIND: &str = "Only a tool, a namespace or a principal can be suspended";

#[derive(Serialize, ToSchema)]
#[schema(as = Suspension)]
pub struct SuspensionView {
    #[schema(schema_with = schemas::target)]
    kind: &'static str,
    name: String,
    by: String,
    #[schema(required)]
    reason: Option<String>,
}

impl From<Suspension> for SuspensionView {
    fn from(Suspension { target, name, by, reason }: Suspension) -> Self {
        Self { kind: target.as_str(), name, by, reason }
    }
}

#[derive(Serialize, ToSchema)]
pub struct SuspensionList {
    suspensions: Vec<SuspensionView>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct SuspensionPath {
    #[param(schema_with = schemas::target)]
    kind: String,
    /// A tool's name may be the canonical one, or the one that it is listed under.
    name: String,
}

impl SuspensionPath {
    fn look_up<'a>(&'a self, snapshot: &'a Snapshot) -> Result<NameLookup<'a>, ApiError> {
        let is_meant = |target: &Target| target.as_str().eq_ignore_ascii_case(&self.kind);
        let Some(target) = Target::ALL.into_iter().find(is_meant) else {
            return Err(ApiError::new(StatusCode::NOT_FOUND, UNKNOWN_KIND));
        };
        Ok(cpu_heavy(|| {
            let mut lookup = NameLookup::new(&snapshot.config, target, &self.name);
            lookup.add_catalog(&snapshot.catalog);
            lookup
        }))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SuspensionBody {
    /// Why, for the ledger.
    #[schema(nullable = false)]
    reason: Option<String>,
}

/// What is suspended
#[utoipa::path(
    get,
    path = "/api/suspensions",
    operation_id = "listSuspensions",
    responses((status = OK, body = SuspensionList)),
)]
pub async fn list(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
) -> Result<Json<SuspensionList>, ApiError> {
    let config = &admin.service.engine.snapshot().config;
    let store = &admin.service.store;
    let mut visible = Vec::new();
    for suspension in suspensions::list(store).await? {
        if suspension.target != Target::Principal
            || operator.sees_principal(config, store, &suspension.name).await?
        {
            visible.push(suspension.into());
        }
    }
    Ok(Json(SuspensionList { suspensions: visible }))
}

/// Stop it at once
#[utoipa::path(
    put,
    path = "/api/suspensions/{kind}/{*name}",
    operation_id = "suspend",
    params(SuspensionPath),
    request_body = Option<SuspensionBody>,
    responses((status = OK, body = SuspensionView)),
)]
pub async fn suspend(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(path): PathParams<SuspensionPath>,
    JsonBody(SuspensionBody { reason }): JsonBody<SuspensionBody>,
) -> Result<Json<SuspensionView>, ApiError> {
    let snapshot = admin.service.engine.snapshot();
    let lookup = path.look_up(&snapshot)?;
    let store = &admin.service.store;
    let suspended = suspensions::suspend(store, &lookup, reason.as_deref(), &operator).await?;
    Ok(Json(suspended.suspension.into()))
}

/// Lift the suspension
#[utoipa::path(
    delete,
    path = "/api/suspensions/{kind}/{*name}",
    operation_id = "resume",
    params(SuspensionPath),
    responses((status = OK, body = SuspensionView)),
)]
pub async fn resume(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(path): PathParams<SuspensionPath>,
    JsonBody(SuspensionBody { reason }): JsonBody<SuspensionBody>,
) -> Result<Json<SuspensionView>, ApiError> {
    let snapshot = admin.service.engine.snapshot();
    let lookup = path.look_up(&snapshot)?;
    let store = &admin.service.store;
    Ok(Json(suspensions::resume(store, &lookup, reason.as_deref(), &operator).await?.into()))
}
