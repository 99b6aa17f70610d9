//! The ledger's calls.

use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_config::Visibility;
use toolgate_core::cpu_heavy;
use toolgate_engine::{Awaited, OngoingCall};
use toolgate_ops::Operator;
use toolgate_ops::calls::{
    self, CallContents, CallPage, ErrorWords, Found, ListedCall, VerifiedOutcome,
};
use toolgate_store::Filter;
use toolgate_telemetry::step_json;
use toolgate_wire::json::{Object, ObjectWriter};
use ulid::Ulid;
use utoipa::{IntoParams, ToSchema};

use super::error::ApiError;
use super::extract::{JsonBody, JsonText, PathParams, QueryParams};
use super::filters::{states, time, words};
use super::schemas::{CallList, CallSchema, Overview};
use super::{SharedAdmin, schemas};

const DEFAULT_PAGE: u32 = 50;
const MAX_PAGE: u32 = 1000;
const MAX_ALTERNATIVES: usize = 32;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OverviewQuery {
    /// It is rounded up to whole hours.
    #[param(default = "24h")]
    window: Option<String>,
}

/// The calls that ended within a window, in 60 buckets
#[utoipa::path(
    get,
    path = "/api/overview",
    operation_id = "getOverview",
    params(OverviewQuery),
    responses((status = OK, body = Overview)),
)]
pub async fn overview(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    QueryParams(query): QueryParams<OverviewQuery>,
) -> Result<Json<Value>, ApiError> {
    let window = humantime::parse_duration(query.window.as_deref().unwrap_or("24h"))
        .map_err(|_| ApiError::bad_request("`window` must be a span such as 1h or 7d"))?;
    let _permit = admin.queries.acquire().await;
    Ok(Json(admin.service.store.reader().overview(window, operator.visibility.groups()).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CallQuery {
    /// `today`, `yesterday`, a span such as 2h, a date, or an RFC 3339 time.
    since: Option<String>,
    /// Written like `since`.
    until: Option<String>,
    /// For the next page, the last one's `next`.
    before: Option<String>,
    /// Its whole name.
    run: Option<String>,
    /// Its whole name.
    principal: Option<String>,
    /// A group that the caller was in.
    group: Option<String>,
    /// A name, a part of one, or a glob.
    tool: Option<String>,
    /// Words of the call's error, or a text that holds all of it.
    error: Option<String>,
    /// One or more, with commas.
    state: Option<String>,
    /// One or more, with commas.
    code: Option<String>,
    /// How many. 0 is as many as a page can hold.
    #[param(value_type = Option<u32>, minimum = 0, maximum = 1000, default = 50)]
    limit: Option<String>,
}

impl CallQuery {
    fn limit(&self) -> Result<u32, ApiError> {
        match self.limit.as_deref().map(str::parse) {
            None => Ok(DEFAULT_PAGE),
            Some(Ok(0)) => Ok(MAX_PAGE),
            Some(Ok(limit @ 1..=MAX_PAGE)) => Ok(limit),
            Some(_) => Err(ApiError::unusable("limit", "write a number from 0 to 1000")),
        }
    }

    fn into_filter(self, visibility: &Visibility) -> Result<Filter, ApiError> {
        let before = self.before.map(|id| match Ulid::from_string(&id) {
            Ok(id) => Ok(id.to_string()),
            Err(_) => Err(ApiError::unusable("before", "write a call's id")),
        });
        Ok(Filter {
            since: time("since", self.since.as_deref())?,
            until: time("until", self.until.as_deref())?,
            before: before.transpose()?,
            run: self.run,
            principal: self.principal,
            tool: self.tool,
            states: states(alternatives(self.state.as_deref()))?,
            codes: alternatives(self.code.as_deref()).collect(),
            groups: visibility.narrow(self.group.map(|group| vec![group])),
        })
    }
}

fn alternatives(list: Option<&str>) -> impl Iterator<Item = String> {
    words(list).take(MAX_ALTERNATIVES)
}

/// The latest calls that match, the newest first
#[utoipa::path(
    get,
    path = "/api/calls",
    operation_id = "listCalls",
    params(CallQuery),
    responses((status = OK, body = CallList)),
)]
pub async fn list(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    QueryParams(query): QueryParams<CallQuery>,
) -> Result<JsonText, ApiError> {
    let limit = query.limit()?;
    let error = query.error.as_deref().map(ErrorWords::new);
    let filter = query.into_filter(&operator.visibility)?;
    let _permit = admin.queries.acquire().await;
    let CallPage { calls, next, turns, ongoing } =
        calls::page(&admin.service.store, filter, error.as_ref(), limit).await?;
    let calls = cpu_heavy(|| Vec::from_iter(calls.iter().map(listed_json)).join(","));
    let ongoing = Vec::from_iter(ongoing.into_iter().map(OngoingView::from));
    let page = ObjectWriter::default()
        .raw("calls", &format!("[{calls}]"))
        .raw("more", &next.is_some().to_string())
        .raw("next", &json!(next).to_string())
        .raw("turns", &Value::from(turns).to_string())
        .raw("ongoing", &json!(ongoing).to_string())
        .finish();
    Ok(JsonText(page))
}

fn listed_json(ListedCall { call, gist }: &ListedCall) -> String {
    let entry = step_json(call);
    ObjectWriter::default()
        .extend(Object::parse_valid(&entry).unwrap_or_default().members())
        .raw("gist", &json!(gist).to_string())
        .finish()
}

/// A call that is waiting now. One that can change something may be among the calls too.
#[derive(Serialize, ToSchema)]
#[schema(as = OngoingCall)]
pub struct OngoingView {
    id: String,
    #[schema(format = DateTime)]
    started_at: String,
    principal: String,
    tool: String,
    #[schema(schema_with = schemas::effect)]
    effect: &'static str,
    #[schema(required)]
    gist: Option<String>,
    /// `approval`, or its upstream's `start`, its `turn` there, or the `answer`.
    awaits: &'static str,
    /// The id of the request that it waits on.
    #[schema(required)]
    approval: Option<String>,
}

impl From<OngoingCall> for OngoingView {
    fn from(call: OngoingCall) -> Self {
        let OngoingCall { id, started_at, principal, tool, effect, gist, awaits, .. } = call;
        let (awaits, approval) = match awaits {
            Awaited::Approval(request) => ("approval", Some(request)),
            Awaited::Start => ("start", None),
            Awaited::Turn => ("turn", None),
            Awaited::Answer => ("answer", None),
        };
        let started_at = humantime::format_rfc3339_micros(started_at).to_string();
        Self { id, started_at, principal, tool, effect: effect.as_str(), gist, awaits, approval }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FindBody {
    text: String,
}

/// What a text is about: the call, request or run whose id it holds, or a tool
#[utoipa::path(
    post,
    path = "/api/find",
    operation_id = "find",
    request_body = FindBody,
    responses((status = OK, body = Found)),
)]
pub async fn find(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    JsonBody(FindBody { text }): JsonBody<FindBody>,
) -> Result<Json<Found>, ApiError> {
    let _permit = admin.queries.acquire().await;
    let config = &admin.service.engine.snapshot().config;
    Ok(Json(calls::look_up(config, &admin.service.store, &text, &operator).await?))
}

/// What one call did to files, and its result, as far as they have been kept
#[utoipa::path(
    get,
    path = "/api/calls/{id}/contents",
    operation_id = "getCallContents",
    params(("id" = String, Path)),
    responses((status = OK, body = CallContents)),
)]
pub async fn contents(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
) -> Result<Json<CallContents>, ApiError> {
    let _permit = admin.queries.acquire().await;
    let store = &admin.service.store;
    let call = calls::find_for(&store.reader(), &id, &operator).await?;
    let config = &admin.service.engine.snapshot().config;
    Ok(Json(calls::contents(config, store, &call, &operator).await?))
}

/// One call, with its arguments
#[utoipa::path(
    get,
    path = "/api/calls/{id}",
    operation_id = "getCall",
    params(("id" = String, Path)),
    responses((status = OK, body = CallSchema)),
)]
pub async fn get(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
) -> Result<JsonText, ApiError> {
    let _permit = admin.queries.acquire().await;
    let call = calls::find_for(&admin.service.store.reader(), &id, &operator).await?;
    Ok(JsonText(cpu_heavy(|| step_json(&call))))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResolveBody {
    #[serde(rename = "as")]
    #[schema(schema_with = schemas::verified_outcome)]
    outcome: String,
    /// How the operator knows.
    #[schema(nullable = false)]
    note: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ResolvedCalls {
    /// The ids of the calls that this has settled.
    settled: Vec<String>,
    #[schema(schema_with = schemas::verified_outcome)]
    state: &'static str,
}

/// Record how an uncertain call ended
#[utoipa::path(
    post,
    path = "/api/calls/{id}/resolve",
    operation_id = "resolveCall",
    params(("id" = String, Path)),
    request_body = ResolveBody,
    responses((status = OK, body = ResolvedCalls)),
)]
pub async fn resolve(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    PathParams(id): PathParams<String>,
    JsonBody(ResolveBody { outcome, note }): JsonBody<ResolveBody>,
) -> Result<Json<ResolvedCalls>, ApiError> {
    let outcome: VerifiedOutcome =
        outcome.parse().map_err(|help| ApiError::unusable("as", help))?;
    let _permit = admin.queries.acquire().await;
    let config = &admin.service.engine.snapshot().config;
    let ledger = admin.service.store.reader();
    let settled = calls::resolve(config, &ledger, &id, outcome, note.as_deref(), &operator).await?;
    Ok(Json(ResolvedCalls { settled, state: outcome.state().as_str() }))
}
