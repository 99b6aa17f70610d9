//! Requests for approval.

use axum::extract::State;
use axum::{Extension, Json};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::Value;
use toolgate_ops::Operator;
use toolgate_ops::approvals::{self, ApprovalAnswer, ApprovalScope};
use utoipa::ToSchema;

use super::SharedAdmin;
use super::error::ApiError;
use super::extract::{JsonBody, JsonText, PathParams};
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
    /// Why the call is rejected. The model is told. An approval ignores it.
    #[schema(nullable = false)]
    reason: Option<String>,
}

impl RulingBody {
    fn scope(&self) -> Result<ApprovalScope, ApiError> {
        match &self.scope {
            Some(text) => text.parse().map_err(|help| ApiError::unusable("for", help)),
            None => Ok(ApprovalScope::Once),
        }
    }
}

/// The open requests for approval, up to 16 MiB of them
#[utoipa::path(
    get,
    path = "/api/approvals",
    operation_id = "listApprovals",
    responses((status = OK, body = ApprovalList)),
)]
pub async fn list(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
) -> Result<JsonText, ApiError> {
    let config = &admin.service.engine.snapshot().config;
    let mut open = approvals::list_with_diffs(config, &admin.service.store, false, &operator);
    let mut entries = Vec::new();
    let mut bytes = 0;
    while let Some(listed) = open.try_next().await? {
        let diff_bytes = listed.preview.as_ref().map_or(0, |preview| preview.diff.len());
        bytes += listed.arguments.len() + diff_bytes + ENTRY_BYTES;
        if bytes > MAX_LIST_BYTES {
            break;
        }
        entries.push(listed.to_json());
    }
    let has_more = bytes > MAX_LIST_BYTES;
    Ok(JsonText(format!(r#"{{"approvals":[{}],"more":{has_more}}}"#, entries.join(","))))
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
    rule(&admin, &id, ApprovalAnswer::Approve(body.scope()?), &operator).await
}

/// Refuse the call, or take back an approval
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
    // A client may send one body with either ruling.
    body.scope()?;
    rule(&admin, &id, ApprovalAnswer::Reject { reason: body.reason }, &operator).await
}

async fn rule(
    admin: &SharedAdmin,
    id: &str,
    answer: ApprovalAnswer,
    operator: &Operator,
) -> Result<Json<Value>, ApiError> {
    let config = &admin.service.engine.snapshot().config;
    let approval = approvals::rule(config, &admin.service.store, id, answer, operator).await?;
    Ok(Json(approval.to_json()))
}
