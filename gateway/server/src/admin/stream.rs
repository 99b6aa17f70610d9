//! The ledger's calls and events as one stream, a page at a time.
//!
//! A follower asks again with the cursor of each answer, and `wait` holds an answer back until
//! there is something in it. So its credential is checked anew at least that often, and any replica
//! can take the next request.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use toolgate_config::Visibility;
use toolgate_core::cpu_heavy;
use toolgate_ops::audit::{EntryKind, StreamFormat, entry_filter};
use toolgate_store::{
    CursorError, EntryFilter, EntryPage, EntryQuery, Filter, MAX_PAGE_ENTRIES, StoreError,
};
use utoipa::IntoParams;

use super::SharedAdmin;
use super::error::ApiError;
use super::extract::QueryParams;
use super::filters::{states, time, words};
use crate::http::auth::OperatorLogin;

const POLL: Duration = Duration::from_millis(250);
const MAX_WAIT: Duration = Duration::from_secs(30);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    /// A cursor, or `now`. Without it, the stream begins at the oldest entry.
    after: Option<String>,
    /// How long to wait for an entry if there is none yet, up to 30s.
    #[param(default = "0s")]
    wait: Option<String>,
    /// How many at most. 0 is as many as a page holds.
    #[param(value_type = Option<u32>, maximum = 1000, default = 1000)]
    limit: Option<String>,
    /// `jsonl` or `ocsf`.
    #[param(default = "jsonl")]
    format: Option<String>,
    /// `call` or `event`.
    kind: Option<String>,
    /// One or more names of events, with commas.
    event: Option<String>,
    /// When the entry was written: a span such as 2h, a date, or an RFC 3339 time.
    since: Option<String>,
    /// Written like `since`.
    until: Option<String>,
    /// Its whole name.
    run: Option<String>,
    /// Its whole name.
    principal: Option<String>,
    /// A group that the caller was in.
    group: Option<String>,
    /// A name or a glob.
    tool: Option<String>,
    /// One or more, with commas.
    state: Option<String>,
    /// One or more, with commas.
    code: Option<String>,
}

impl StreamQuery {
    fn wait(&self) -> Result<Duration, ApiError> {
        let Some(text) = &self.wait else { return Ok(Duration::ZERO) };
        let wait =
            text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
        let wait = wait.ok().filter(|wait| *wait <= MAX_WAIT);
        wait.ok_or_else(|| ApiError::unusable("wait", "write a span of up to 30s"))
    }

    fn limit(&self) -> Result<u32, ApiError> {
        match self.limit.as_deref().map(str::parse) {
            None | Some(Ok(0)) => Ok(MAX_PAGE_ENTRIES),
            Some(Ok(limit @ ..=MAX_PAGE_ENTRIES)) => Ok(limit),
            Some(_) => Err(ApiError::unusable("limit", "write a number up to 1000")),
        }
    }

    fn format(&self) -> Result<StreamFormat, ApiError> {
        match self.format.as_deref().map(str::to_ascii_lowercase).as_deref() {
            None | Some("jsonl" | "json") => Ok(StreamFormat::JsonLines),
            Some("ocsf") => Ok(StreamFormat::Ocsf),
            Some(_) => Err(ApiError::unusable("format", "use jsonl or ocsf")),
        }
    }

    fn filter(&self) -> Result<EntryFilter, ApiError> {
        let fields = Filter {
            since: time("since", self.since.as_deref())?,
            until: time("until", self.until.as_deref())?,
            before: None,
            run: self.run.clone(),
            principal: self.principal.clone(),
            tool: self.tool.clone(),
            states: states(words(self.state.as_deref()))?,
            codes: words(self.code.as_deref()).collect(),
            groups: self.group.clone().map(|group| vec![group]),
        };
        let kind = match self.kind.as_deref().map(str::to_ascii_lowercase).as_deref() {
            None => None,
            Some("call" | "calls") => Some(EntryKind::Call),
            Some("event" | "events") => Some(EntryKind::Event),
            Some(_) => return Err(ApiError::unusable("kind", "use call or event")),
        };
        let events = Vec::from_iter(words(self.event.as_deref()));
        entry_filter(fields, kind, &events).map_err(|why| ApiError::unusable("kind", why))
    }
}

/// An operator who is limited to some teams gets their calls, and no events.
fn within(visibility: &Visibility, mut filter: EntryFilter) -> EntryFilter {
    filter.fields.groups = visibility.narrow(filter.fields.groups.take());
    filter.without_events |= visibility.groups().is_some();
    filter
}

/// The next calls and events after a cursor, one on each line
///
/// It answers 410 if entries after the cursor are gone, and 409 if the cursor is not this ledger's.
#[utoipa::path(
    get,
    path = "/api/stream",
    operation_id = "readStream",
    params(StreamQuery),
    responses(
        (status = OK, body = String, content_type = "application/x-ndjson", headers(
            ("Toolgate-Cursor" = String, description = "The `after` of the next request."),
            ("Toolgate-More" = bool, description = "Whether the page ended before the ledger did."),
        )),
    ),
)]
pub async fn read(
    State(admin): State<SharedAdmin>,
    Extension(login): Extension<OperatorLogin>,
    QueryParams(given): QueryParams<StreamQuery>,
) -> Result<Response, ApiError> {
    let deadline = Instant::now() + given.wait()?;
    let format = given.format()?;
    let filter = within(login.visibility(), given.filter()?);
    let ledger = admin.service.store.reader();
    let after = match given.after.as_deref() {
        None => None,
        Some("now") => Some(ledger.position().await?),
        Some(text) => Some(text.parse().map_err(|why| ApiError::unusable("after", why))?),
    };
    let mut query = EntryQuery { limit: given.limit()?, ..EntryQuery::after(after, filter) };
    loop {
        let permit = admin.queries.acquire().await;
        let page = ledger.entries(query.clone()).await.map_err(refusal)?;
        let is_over = Instant::now() >= deadline || admin.service.draining.is_cancelled();
        if is_over || !page.entries.is_empty() {
            return Ok(cpu_heavy(|| answer(&page, format)));
        }
        drop(permit);
        query.after = Some(page.cursor);
        sleep(POLL).await;
    }
}

fn answer(page: &EntryPage, format: StreamFormat) -> Response {
    let body: String = page.entries.iter().map(|entry| format.line(entry) + "\n").collect();
    let headers = [
        ("content-type", "application/x-ndjson".to_owned()),
        ("toolgate-cursor", page.cursor.to_string()),
        ("toolgate-more", page.has_more.to_string()),
    ];
    (headers, body).into_response()
}

/// No later try with the same cursor can succeed, so these must not look like an outage.
fn refusal(error: StoreError) -> ApiError {
    match error {
        StoreError::Cursor(CursorError::Pruned { .. } | CursorError::Missing { .. }) => {
            ApiError::new(StatusCode::GONE, error)
        }
        StoreError::Cursor(_) => ApiError::new(StatusCode::CONFLICT, error),
        other => other.into(),
    }
}
