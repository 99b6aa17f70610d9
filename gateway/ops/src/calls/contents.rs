//! What a call changed and what it brought back, as far as either has been kept.

use serde::Serialize;
use toolgate_config::{Capture, Config, Role};
use toolgate_core::{CallRecord, CallState, cpu_heavy};
use toolgate_engine::past_changes;
use toolgate_store::{Store, StoreError};
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::head;
use utoipa::ToSchema;

use crate::Operator;

const MAX_RESULT_BYTES: usize = 256 << 10;

const NOT_FOR_VIEWERS: &str = "It is kept, and reading it takes the role approver.";
const EXPIRED: &str = "It was kept, and has since expired or made room for others.";
const NOT_KEPT: &str = "It was not kept. To keep results from now on, set `capture = \"full\"` in \
    gateway.toml, or for this tool in its namespace's file.";
const NOT_KEPT_THEN: &str = "It was not kept. Results of this tool are kept now.";

#[derive(Debug, Serialize, ToSchema)]
pub struct CallContents {
    diffs: Vec<FileDiff>,
    /// False if the call has not succeeded and changed no file, so that `diffs` only show its aim.
    took_effect: bool,
    /// The result's text, or its JSON if it has no text.
    #[schema(required)]
    result: Option<String>,
    /// Why a result is missing or cut short, and what to do about that.
    #[schema(required)]
    result_note: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
struct FileDiff {
    /// A unified diff.
    diff: String,
    /// What a reader must know, such as that it is made of the arguments alone.
    notes: Vec<String>,
}

/// A viewer gets only what the caller has sent: no result, and nothing of this machine's files.
pub async fn contents(
    config: &Config,
    store: &Store,
    call: &CallRecord,
    operator: &Operator,
) -> Result<CallContents, StoreError> {
    let may_read = operator.role >= Role::Approver;
    let kept = may_read.then(|| store.kept_contents(config.gateway.undo));
    let previews = cpu_heavy(|| past_changes(config, call, kept.as_ref()));
    let diffs = previews.into_iter().map(|one| FileDiff { diff: one.diff, notes: one.notes });
    let took_effect = match call.state {
        CallState::Started => false,
        state => state == CallState::Succeeded || !call.detail.files.is_empty(),
    };
    let mut contents =
        CallContents { diffs: diffs.collect(), took_effect, result: None, result_note: None };

    let why_missing = match &call.detail.artifact {
        None if call.detail.result_bytes.is_none() => return Ok(contents),
        None if config.capture_for(&call.tool) == Capture::Full => NOT_KEPT_THEN,
        None => NOT_KEPT,
        Some(_) if !may_read => NOT_FOR_VIEWERS,
        Some(id) => match store.artifact(id, None).await? {
            Some(artifact) => {
                return Ok(cpu_heavy(|| contents.with_result(call, artifact.contents)));
            }
            None => EXPIRED,
        },
    };
    contents.result_note = Some(why_missing.to_owned());
    Ok(contents)
}

impl CallContents {
    fn with_result(mut self, call: &CallRecord, json: String) -> Self {
        let text = ToolResult::parse(&json).ok().map(|result| result.text());
        let text = text.filter(|text| !text.is_empty()).unwrap_or(json);
        if text.len() > MAX_RESULT_BYTES {
            let command = format!("toolgate ledger artifact {}", call.id);
            self.result_note = Some(format!("This is its first 256 KiB. `{command}` prints all."));
        }
        self.result = Some(head(&text, MAX_RESULT_BYTES).to_owned());
        self
    }
}
