//! The ledger, through the admin API.

use futures_util::TryStreamExt;
use http::StatusCode;
use serde_json::json;
use toolgate_core::{CallRecord, CallState, Resolution};
use toolgate_store::{Filter, LedgerReader, Settlement, parse_time};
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
    pub(super) async fn overview(&self, query: &str) -> Answer {
        let window = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "window");
        let window = humantime::parse_duration(window.as_ref().map_or("24h", |(_, text)| text));
        let window = window.map_err(|_| bad_request("`window` must be a span such as 1h or 7d"))?;
        let _turn = self.queries.acquire().await;
        Ok(self.store.reader().overview(window).await?.to_string())
    }

    /// The newest first, and without their arguments, which can be large.
    pub(super) async fn calls(&self, query: &str) -> Answer {
        let (filter, limit) = read_filter(query)?;
        let _turn = self.queries.acquire().await;
        let ledger = self.store.reader();
        let calls = ledger.calls(filter.clone(), Some(limit + 1));
        let page: Vec<_> = calls
            .map_ok(|call| step_json(&CallRecord { arguments: None, ..call }))
            .try_collect()
            .await?;
        let has_more = page.len() > limit as usize;
        let page = Vec::from_iter(page.into_iter().rev().take(limit as usize));
        let turns = match &filter.run {
            Some(run) => ledger.turns(run, filter.principal.as_deref()).await?,
            None => Vec::new(),
        };
        Ok(format!(
            r#"{{"calls":[{}],"more":{has_more},"turns":{}}}"#,
            page.join(","),
            json!(turns)
        ))
    }

    pub(super) async fn call(&self, id: &str) -> Answer {
        let _turn = self.queries.acquire().await;
        Ok(step_json(&find(&self.store.reader(), id).await?))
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
        let _turn = self.queries.acquire().await;
        let ledger = self.store.reader();
        let call = find(&ledger, &id).await?;
        // Calling it failed would let the same caller repeat it.
        if own == Some(call.principal) {
            return Err(Problem(
                StatusCode::FORBIDDEN,
                "The call is your own, so another operator must resolve it".into(),
            ));
        }
        let settled =
            ledger.settle(Settlement { id: call.id, state, resolution, answer: None }).await?;
        if settled.is_empty() {
            return Err(conflict("Only an uncertain call can be resolved"));
        }
        Ok(json!({ "settled": settled, "state": state.as_str() }).to_string())
    }
}

async fn find(ledger: &LedgerReader, id: &str) -> Result<CallRecord, Problem> {
    let id = call_of_trace(id).unwrap_or_else(|| id.to_uppercase());
    ledger.call(&id).await?.ok_or_else(|| not_found("The ledger has no such call"))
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
