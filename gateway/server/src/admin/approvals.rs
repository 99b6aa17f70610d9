//! Requests for approval, and the grants that they become.

use axum::extract::State;
use axum::{Extension, Json};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::Value;
use toolgate_ops::Operator;
use toolgate_ops::approvals::{self, ApprovalAnswer, ApprovalScope, Coverage, Selection};
use toolgate_store::RulingTarget;
use utoipa::{IntoParams, ToSchema};

use super::SharedAdmin;
use super::error::ApiError;
use super::extract::{JsonBody, JsonText, PathParams, QueryParams};
use super::schemas::{ApprovalList, ApprovalSchema};

const MAX_LIST_BYTES: usize = 16 << 20;
/// Allowed for the fields of a request other than its arguments and its diff.
const ENTRY_BYTES: usize = 1024;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RulingBody {
    /// `run`, `always`, or a time such as 1h, to let further calls pass too.
    #[serde(rename = "for")]
    #[schema(nullable = false)]
    scope: Option<String>,
    /// The ids of the other open requests that this is meant to let pass. If it would let any
    /// further one pass, nothing is approved.
    #[schema(nullable = false)]
    covers: Option<Vec<String>>,
    /// Why the call is rejected. The model is told. An approval ignores it.
    #[schema(nullable = false)]
    reason: Option<String>,
}

impl RulingBody {
    fn into_rejection(self, target: RulingTarget) -> Result<ApprovalAnswer, ApiError> {
        // A client may send one body with any ruling.
        parse_scope(self.scope.as_deref())?;
        Ok(ApprovalAnswer::Reject { reason: self.reason, target })
    }
}

fn parse_scope(text: Option<&str>) -> Result<ApprovalScope, ApiError> {
    match text {
        Some(text) => text.parse().map_err(|help| ApiError::unusable("for", help)),
        None => Ok(ApprovalScope::Once),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only this one.
    id: Option<String>,
}

/// The open requests for approval, up to 16 MiB of them
#[utoipa::path(
    get,
    path = "/api/approvals",
    operation_id = "listApprovals",
    params(ListQuery),
    responses((status = OK, body = ApprovalList)),
)]
pub async fn list(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    QueryParams(ListQuery { id }): QueryParams<ListQuery>,
) -> Result<JsonText, ApiError> {
    let selection = id.as_deref().map_or(Selection::Open, Selection::Request);
    bounded_list(&admin, selection, &operator).await
}

/// The approvals that are in force, up to 16 MiB of them
#[utoipa::path(
    get,
    path = "/api/grants",
    operation_id = "listGrants",
    responses((status = OK, body = ApprovalList)),
)]
pub async fn list_grants(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
) -> Result<JsonText, ApiError> {
    bounded_list(&admin, Selection::Grants, &operator).await
}

async fn bounded_list(
    admin: &SharedAdmin,
    selection: Selection<'_>,
    operator: &Operator,
) -> Result<JsonText, ApiError> {
    let config = &admin.service.engine.snapshot().config;
    let mut rows = approvals::list_shown(config, &admin.service.store, selection, operator).await?;
    let mut entries = Vec::new();
    let mut bytes = 0;
    let mut has_more = false;
    while let Some(listed) = rows.try_next().await? {
        let diff_bytes = listed.preview.as_ref().map_or(0, |preview| preview.diff.len());
        bytes += listed.arguments.len() + diff_bytes + ENTRY_BYTES;
        // The first is always given, or one that is too large would hide all the others.
        has_more = bytes > MAX_LIST_BYTES && !entries.is_empty();
        if has_more {
            break;
        }
        entries.push(listed.to_json());
    }
    Ok(JsonText(format!(r#"{{"approvals":[{}],"more":{has_more}}}"#, entries.join(","))))
}

/// One request in whatever state, until it expires
#[utoipa::path(
    get,
    path = "/api/approvals/{id}",
    operation_id = "getApproval",
    params(("id" = String, Path)),
    responses((status = OK, body = ApprovalSchema)),
)]
pub async fn get(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
) -> Result<Json<Value>, ApiError> {
    let config = &admin.service.engine.snapshot().config;
    let (request, _) = approvals::find(config, &admin.service.store, &id, &operator).await?;
    Ok(Json(request.to_json()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ScopeQuery {
    /// `run`, `always`, or a time such as 1h.
    #[serde(rename = "for")]
    scope: Option<String>,
}

/// The waiting calls and the other open requests that an approval of this one would let pass
#[utoipa::path(
    get,
    path = "/api/approvals/{id}/covers",
    operation_id = "listCovered",
    params(("id" = String, Path), ScopeQuery),
    responses((status = OK, body = Coverage)),
)]
pub async fn list_covered(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
    QueryParams(query): QueryParams<ScopeQuery>,
) -> Result<Json<Coverage>, ApiError> {
    let scope = parse_scope(query.scope.as_deref())?;
    let config = &admin.service.engine.snapshot().config;
    Ok(Json(approvals::covered_by(config, &admin.service.store, &id, scope, &operator).await?))
}

/// Let the call pass
///
/// The request stays open if it needs further approvals.
#[utoipa::path(
    post,
    path = "/api/approvals/{id}/approve",
    operation_id = "approve",
    params(("id" = String, Path)),
    request_body = Option<RulingBody>,
    responses((status = OK, body = ApprovalSchema)),
)]
pub async fn approve(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
    JsonBody(body): JsonBody<RulingBody>,
) -> Result<Json<Value>, ApiError> {
    let scope = parse_scope(body.scope.as_deref())?;
    rule(&admin, &id, ApprovalAnswer::Approve { scope, covers: body.covers }, &operator).await
}

/// Refuse the call, unless its request has been decided
#[utoipa::path(
    post,
    path = "/api/approvals/{id}/reject",
    operation_id = "reject",
    params(("id" = String, Path)),
    request_body = Option<RulingBody>,
    responses((status = OK, body = ApprovalSchema)),
)]
pub async fn reject(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
    JsonBody(body): JsonBody<RulingBody>,
) -> Result<Json<Value>, ApiError> {
    rule(&admin, &id, body.into_rejection(RulingTarget::Request)?, &operator).await
}

/// Take back an approval that is in force
#[utoipa::path(
    post,
    path = "/api/approvals/{id}/revoke",
    operation_id = "revoke",
    params(("id" = String, Path)),
    request_body = Option<RulingBody>,
    responses((status = OK, body = ApprovalSchema)),
)]
pub async fn revoke(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
    JsonBody(body): JsonBody<RulingBody>,
) -> Result<Json<Value>, ApiError> {
    rule(&admin, &id, body.into_rejection(RulingTarget::Grant)?, &operator).await
}

async fn rule(
    admin: &SharedAdmin,
    id: &str,
    answer: ApprovalAnswer,
    operator: &Operator,
) -> Result<Json<Value>, ApiError> {
    let config = &admin.service.engine.snapshot().config;
    let decided = approvals::rule(config, &admin.service.store, id, answer, operator).await?;
    Ok(Json(decided.to_json()))
}
