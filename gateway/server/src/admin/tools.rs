//! The catalog, its drift, and what policy makes of a call.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_catalog::{Catalog, Change, FieldChange, Finding, Strength, Tool, word_diff};
use toolgate_config::LOCAL_PRINCIPAL;
use toolgate_core::cpu_heavy;
use toolgate_ops::policy::{ExplanationSummary, HypotheticalCall, Subject};
use toolgate_ops::{Operator, pins, policy, suspensions};
use toolgate_policy::guard::Trait;
use toolgate_store::{Suspension, Target};
use toolgate_wire::Era;
use toolgate_wire::json::{Object, parse_strict};
use toolgate_wire::text::excerpt;
use utoipa::ToSchema;

use super::error::ApiError;
use super::extract::JsonBody;
use super::schemas::ApprovedDrift;
use super::{SharedAdmin, schemas};

const MAX_DESCRIPTION_BYTES: usize = 2000;

#[derive(Serialize, ToSchema)]
struct ToolList {
    /// Those that clients are offered.
    tools: Vec<ListedTool>,
    /// Those that they would be, but for a suspension of the tool or of its namespace.
    suspended: Vec<ListedTool>,
    withheld: Vec<WithheldItem>,
    drift: Vec<DriftedItem>,
}

#[derive(Serialize, ToSchema)]
struct ListedTool {
    name: String,
    listed_as: String,
    namespace: String,
    hash: String,
    trust: &'static str,
    #[schema(schema_with = schemas::effect)]
    effect: &'static str,
    risk: &'static str,
    labels: Vec<String>,
    /// What the guard takes the tool to do.
    traits: Vec<&'static str>,
    #[schema(required)]
    description: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct WithheldItem {
    name: String,
    reason: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Drift)]
struct DriftedItem {
    name: String,
    #[schema(schema_with = schemas::drift)]
    kind: &'static str,
    detail: String,
    /// The hash of the live definition, or `removed`.
    hash: String,
    widens: bool,
    changes: Vec<DriftedField>,
    scan: Vec<ScanFinding>,
}

#[derive(Serialize, ToSchema)]
struct DriftedField {
    field: String,
    #[schema(required)]
    pinned: Option<Value>,
    #[schema(required)]
    live: Option<Value>,
    #[schema(required)]
    widens: Option<&'static str>,
    /// Both texts as one, with `[-removed-]` and `{+added+}` words.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    words: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ScanFinding {
    strong: bool,
    field: String,
    what: &'static str,
    quote: String,
}

impl ToolList {
    fn of(catalog: &Catalog, suspensions: &[Suspension]) -> Self {
        let is_suspended = |tool: &&Arc<Tool>| {
            let mut of_tools = suspensions.iter().filter(|stop| stop.target != Target::Principal);
            of_tools.any(|stop| stop.stops("", &tool.policy.tool))
        };
        let (suspended, offered): (Vec<_>, Vec<_>) =
            catalog.listed().iter().partition(is_suspended);
        let withheld = catalog.withheld().iter().map(|item| WithheldItem {
            name: item.canonical_name.clone(),
            reason: item.reason.to_string(),
        });
        Self {
            tools: offered.into_iter().map(|tool| ListedTool::of(tool)).collect(),
            suspended: suspended.into_iter().map(|tool| ListedTool::of(tool)).collect(),
            withheld: withheld.collect(),
            drift: catalog.changes().iter().map(DriftedItem::of).collect(),
        }
    }
}

impl ListedTool {
    fn of(tool: &Tool) -> Self {
        let facts = &tool.policy.tool;
        let definition = Object::parse_valid(tool.json(Era::Modern)).ok();
        let description = definition.and_then(|definition| definition.string("description"));
        Self {
            name: tool.canonical_name.clone(),
            listed_as: tool.name.clone(),
            namespace: facts.namespace.clone(),
            hash: tool.hash.to_string(),
            trust: facts.trust.as_str(),
            effect: facts.effect.as_str(),
            risk: facts.risk.as_str(),
            labels: facts.labels.iter().cloned().collect(),
            traits: Trait::words(&facts.profile.traits),
            description: description.map(|text| excerpt(&text, MAX_DESCRIPTION_BYTES).into_owned()),
        }
    }
}

impl DriftedItem {
    fn of(change: &Change) -> Self {
        Self {
            name: change.canonical_name.clone(),
            kind: change.drift.kind(),
            detail: change.drift.to_string(),
            hash: change.version().into(),
            widens: change.widens(),
            changes: change.fields().into_iter().map(DriftedField::of).collect(),
            scan: change.findings.iter().map(ScanFinding::of).collect(),
        }
    }
}

impl DriftedField {
    fn of(change: FieldChange) -> Self {
        let words = match (&change.pinned, &change.live) {
            (Some(Value::String(old)), Some(Value::String(new))) => Some(word_diff(old, new)),
            _ => None,
        };
        let field = change.field();
        Self { field, pinned: change.pinned, live: change.live, widens: change.widens, words }
    }
}

impl ScanFinding {
    fn of(finding: &Finding) -> Self {
        Self {
            strong: finding.strength == Strength::Strong,
            field: finding.field.clone(),
            what: finding.what,
            quote: finding.quote.clone(),
        }
    }
}

/// The catalog and its drift
#[utoipa::path(
    get,
    path = "/api/tools",
    operation_id = "listTools",
    responses((status = OK, body = ToolList)),
)]
pub async fn list(State(admin): State<SharedAdmin>) -> Result<Response, ApiError> {
    let _permit = admin.queries.acquire().await;
    let suspensions = suspensions::list(&admin.service.store).await?;
    let catalog = &admin.service.engine.snapshot().catalog;
    Ok(cpu_heavy(|| Json(ToolList::of(catalog, &suspensions)).into_response()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PinBody {
    name: String,
    /// The version that was reviewed.
    hash: String,
}

/// Pin exactly this version of a changed definition
#[utoipa::path(
    post,
    path = "/api/pins",
    operation_id = "approveDrift",
    request_body = PinBody,
    responses((status = OK, body = ApprovedDrift)),
)]
pub async fn approve_drift(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    JsonBody(PinBody { name, hash }): JsonBody<PinBody>,
) -> Result<Json<Value>, ApiError> {
    let _permit = admin.queries.acquire().await;
    let service = &admin.service;
    let change =
        pins::approve_served(&service.engine, &service.store, &name, &hash, &operator).await?;
    Ok(Json(change.summary()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainBody {
    tool: String,
    /// JSON text.
    #[schema(nullable = false)]
    args: Option<String>,
    #[schema(nullable = false, default = "local")]
    principal: Option<String>,
    /// In place of those that the provider last named.
    #[schema(nullable = false)]
    groups: Option<Vec<String>>,
    #[schema(nullable = false)]
    client: Option<String>,
    #[schema(nullable = false)]
    run: Option<String>,
}

/// The answer that a call would get, and what each rule makes of it. It is not made
#[utoipa::path(
    post,
    path = "/api/explain",
    operation_id = "explainCall",
    request_body = ExplainBody,
    responses((status = OK, body = ExplanationSummary)),
)]
pub async fn explain(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    JsonBody(body): JsonBody<ExplainBody>,
) -> Result<Json<ExplanationSummary>, ApiError> {
    let _permit = admin.queries.acquire().await;
    let config = &admin.service.engine.snapshot().config;
    let json = body.args.as_deref().unwrap_or("{}");
    let arguments = cpu_heavy(|| parse_strict(json))
        .map_err(|error| ApiError::bad_request(format!("`args` is not JSON: {error}")))?;
    let name = body.principal.as_deref().unwrap_or(LOCAL_PRINCIPAL);
    if !operator.sees_principal(config, &admin.service.store, name).await? {
        let why = format!("`{name}` is in none of your teams; give a `principal` who is");
        return Err(ApiError::new(StatusCode::FORBIDDEN, why));
    }
    let store = Some(&admin.service.store);
    let subject = Subject::find(config, store, name, body.groups).await?;
    let call = HypotheticalCall {
        tool: &body.tool,
        arguments,
        principal: &subject.principal,
        client: body.client.as_deref(),
        run: body.run.as_deref(),
        labels: &[],
    };
    let answer = policy::answer(&admin.service.engine, &subject, &call, json).await?;
    Ok(Json(policy::explain(config, store, call).await?.summary(&subject, Some(answer))))
}
