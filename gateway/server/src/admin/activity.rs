//! What agents have done: run by run, and as one report.

use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use toolgate_ops::Operator;
use toolgate_ops::activity::{self, Report, RunList, Scope};
use toolgate_store::Filter;
use utoipa::IntoParams;

use super::SharedAdmin;
use super::error::ApiError;
use super::extract::QueryParams;
use super::filters::time;

/// An answer is made of the latest so many calls, so that no question holds a permit for long.
const MAX_CALLS: u32 = 50_000;
const MAX_RUNS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ActivityQuery {
    /// `today` or `yesterday` by the gateway's clock, a span such as 2h, a date, or an RFC 3339 time.
    #[param(default = "today")]
    since: Option<String>,
    /// Written like `since`.
    until: Option<String>,
    /// Its whole name.
    run: Option<String>,
    /// Its whole name.
    principal: Option<String>,
}

impl ActivityQuery {
    fn into_scope(self, operator: &Operator) -> Result<Scope, ApiError> {
        let filter = Filter {
            since: time("since", self.since.as_deref().or(Some("today")))?,
            until: time("until", self.until.as_deref())?,
            run: self.run,
            principal: self.principal,
            groups: operator.visibility.narrow(None),
            ..Filter::default()
        };
        Ok(Scope { filter, max_calls: Some(MAX_CALLS) })
    }
}

/// The latest 200 runs, each with what it did
#[utoipa::path(
    get,
    path = "/api/runs",
    operation_id = "listRuns",
    params(ActivityQuery),
    responses((status = OK, body = RunList)),
)]
pub async fn runs(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    QueryParams(query): QueryParams<ActivityQuery>,
) -> Result<Json<RunList>, ApiError> {
    let scope = query.into_scope(&operator)?;
    let _permit = admin.reports.acquire().await;
    Ok(Json(activity::runs(&admin.service.store, scope, Some(MAX_RUNS)).await?))
}

/// What was changed, asked and refused, and which tools were never used
#[utoipa::path(
    get,
    path = "/api/report",
    operation_id = "getReport",
    params(ActivityQuery),
    responses((status = OK, body = Report)),
)]
pub async fn report(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
    QueryParams(query): QueryParams<ActivityQuery>,
) -> Result<Json<Report>, ApiError> {
    let scope = query.into_scope(&operator)?;
    let _permit = admin.reports.acquire().await;
    let snapshot = admin.service.engine.snapshot();
    Ok(Json(activity::report(&snapshot, &admin.service.store, scope).await?))
}
