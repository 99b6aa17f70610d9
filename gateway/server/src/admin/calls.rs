//! The ledger, through the admin API.

use std::convert::Infallible;
use std::ops::ControlFlow;

use http::StatusCode;
use serde_json::json;
use toolgate_core::{CallRecord, CallState, Resolution};
use toolgate_store::{BlockingReader, Filter, Settlement, parse_time};
use toolgate_telemetry::{call_of_trace, step_json};
use toolgate_wire::text::excerpt;
use ulid::Ulid;
use url::form_urlencoded;

use super::Admin;
use super::problem::{Answer, Problem, bad_request, conflict, not_found};
use crate::http::door::Operator;

const MAX_PAGE: u32 = 1000;
const MAX_NOTE_BYTES: usize = 2000;

impl Admin {
    async fn with_ledger(
        &self,
        query: impl FnOnce(&mut BlockingReader) -> Answer + Send + 'static,
    ) -> Answer {
        let _turn = self.queries.acquire().await;
        self.engine.store().read_ledger(|ledger| Ok(query(ledger))).await?
    }

    pub(super) async fn overview(&self, query: &str) -> Answer {
        let window = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "window");
        let window = humantime::parse_duration(window.as_ref().map_or("24h", |(_, text)| text));
        let window = window.map_err(|_| bad_request("`window` must be a span such as 1h or 7d"))?;
        self.with_ledger(move |ledger| Ok(ledger.overview(window)?.to_string())).await
    }

    /// The newest first, and without their arguments, which can be large.
    pub(super) async fn calls(&self, query: &str) -> Answer {
        let (filter, limit) = read_filter(query)?;
        self.with_ledger(move |ledger| {
            let mut page = Vec::new();
            let ControlFlow::Continue(()) =
                ledger.each_match::<Infallible>(&filter, Some(limit + 1), |call| {
                    page.push(step_json(&CallRecord { arguments: None, ..call }));
                    ControlFlow::Continue(())
                })?;
            let has_more = page.len() > limit as usize;
            let page = Vec::from_iter(page.into_iter().rev().take(limit as usize));
            let turns = filter
                .run
                .as_ref()
                .map(|run| ledger.turns(run, filter.principal.as_deref()))
                .transpose()?;
            Ok(format!(
                r#"{{"calls":[{}],"more":{has_more},"turns":{}}}"#,
                page.join(","),
                json!(turns.unwrap_or_default())
            ))
        })
        .await
    }

    pub(super) async fn call(&self, id: &str) -> Answer {
        let id = id.to_owned();
        self.with_ledger(move |ledger| Ok(step_json(&find(ledger, &id)?))).await
    }

    pub(super) async fn resolve(
        &self,
        id: &str,
        [outcome, note]: [Option<String>; 2],
        operator: &Operator,
    ) -> Answer {
        let state = outcome
            .as_deref()
            .and_then(CallState::parse)
            .filter(|state| matches!(state, CallState::Succeeded | CallState::Failed));
        let state = state.ok_or_else(|| bad_request("`as` must be `succeeded` or `failed`"))?;
        let secrets = &self.engine.snapshot().config.secrets;
        let note = note
            .filter(|note| !note.trim().is_empty())
            .map(|note| excerpt(&secrets.redact(&note), MAX_NOTE_BYTES).into_owned());
        let (id, own, resolution) =
            (id.to_owned(), operator.principal.clone(), Resolution::now(operator.name(), note));
        self.with_ledger(move |ledger| {
            let call = find(ledger, &id)?;
            // Calling it failed would let the same caller repeat it.
            if own == Some(call.principal) {
                return Err(Problem(
                    StatusCode::FORBIDDEN,
                    "The call is your own, so another operator must resolve it".into(),
                ));
            }
            let settled =
                ledger.settle(&Settlement { id: call.id, state, resolution, answer: None })?;
            if settled.is_empty() {
                return Err(conflict("Only an uncertain call can be resolved"));
            }
            Ok(json!({ "settled": settled, "state": state.as_str() }).to_string())
        })
        .await
    }
}

fn find(ledger: &BlockingReader, id: &str) -> Result<CallRecord, Problem> {
    let id = call_of_trace(id).unwrap_or_else(|| id.to_uppercase());
    ledger.call(&id)?.ok_or_else(|| not_found("The ledger has no such call"))
}

fn read_filter(query: &str) -> Result<(Filter, u32), Problem> {
    let (mut filter, mut limit) = (Filter::default(), 50);
    for (key, value) in
        form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty())
    {
        let unusable = |help: &str| bad_request(format!("`{key}` cannot be used; {help}"));
        let words = value.split(',').map(|word| word.trim().to_ascii_lowercase());
        match &*key {
            "since" => filter.since = Some(parse_time(&value).map_err(unusable)?),
            "until" => filter.until = Some(parse_time(&value).map_err(unusable)?),
            "before" => {
                filter.before = Some(
                    Ulid::from_string(&value)
                        .map_err(|_| unusable("write a call's id"))?
                        .to_string(),
                )
            }
            "run" => filter.run = Some(value.into()),
            "principal" => filter.principal = Some(value.into()),
            "tool" => filter.tool = Some(value.into()),
            "code" => filter.codes = words.take(32).collect(),
            "state" => {
                let states =
                    words.take(32).map(|word| CallState::parse(&word)).collect::<Option<_>>();
                filter.states = states.ok_or_else(|| {
                    unusable(&format!("use {}", CallState::ALL.map(CallState::as_str).join(", ")))
                })?;
            }
            "limit" => {
                limit = value
                    .parse()
                    .ok()
                    .filter(|limit| (1..=MAX_PAGE).contains(limit))
                    .ok_or_else(|| unusable("write a number from 1 to 1000"))?
            }
            _ => return Err(unusable("there is no such parameter")),
        }
    }
    Ok((filter, limit))
}
