//! Asks an operator's own services about calls and results.
//!
//! This module puts one question and says what came of it. The stages act on that: `authorize` for
//! a call, and `shape` for a result. A service that gives no usable verdict in time has *failed*,
//! which refuses unless its check fails open.

mod authzen;
mod client;
mod own_form;

use std::sync::Arc;

pub use client::CheckClient;
use tokio::time::Instant;
use toolgate_config::{Check, Config};
use toolgate_core::{CheckPoint, CheckRecord, CheckVerdict, Secrets};
use toolgate_output::scrub_text;
use toolgate_policy::{Principal, ToolFacts};
use toolgate_telemetry::check_span;
use toolgate_wire::Method;
use toolgate_wire::text::{excerpt, printable};
use toolgate_wire::trace::TraceContext;
use ulid::Ulid;

use crate::call::{Call, Draft};

const MAX_REASON_BYTES: usize = 500;

/// What a check is told of a call, beside its data. It owns all of that, as a late answer is
/// checked when its call has ended.
pub struct Inquiry {
    client: Arc<CheckClient>,
    secrets: Secrets,
    call_id: String,
    began: Instant,
    trace: Option<TraceContext>,
    method: Method,
    run: String,
    caller: Arc<Principal>,
    caller_client: Option<String>,
    tool: ToolFacts,
    /// JSON text, without the gateway's own credentials.
    arguments: String,
}

/// A service's answer.
#[derive(Debug)]
struct Answer {
    verdict: Verdict,
    reason: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Refuse,
    Ask,
    /// With the new arguments or result, as JSON text.
    Rewrite(String),
    /// The service gave no verdict that can be used.
    Failed,
}

/// What came of asking one check.
pub struct Finding {
    /// What the stage must act on: `Pass`, if the record's verdict is not enforced.
    pub verdict: Verdict,
    pub record: CheckRecord,
}

/// The checks that see this caller's calls of `tool`, or their results, in the order of asking.
pub fn seeing<'a>(
    config: &'a Config,
    point: CheckPoint,
    tool: &'a ToolFacts,
    caller: &'a Principal,
) -> impl Iterator<Item = &'a Arc<Check>> {
    config.gateway.checks.iter().filter(move |check| check.sees(point, tool, caller))
}

impl Inquiry {
    pub fn new(
        call: &Call<'_>,
        draft: &Draft,
        caller: &Arc<Principal>,
        tool: &ToolFacts,
        arguments: Option<&str>,
    ) -> Self {
        let secrets = call.secrets().clone();
        Self {
            client: Arc::clone(&call.engine.checks),
            call_id: call.id.clone(),
            began: draft.began,
            trace: call.trace.clone(),
            method: call.method,
            run: call.run.name.clone(),
            caller: Arc::clone(caller),
            caller_client: call.client.clone(),
            tool: tool.clone(),
            arguments: secrets.redact_json(arguments.unwrap_or("{}").to_owned()),
            secrets,
        }
    }

    /// Asks about the call or, if there is one, about its `result`.
    pub async fn ask(&self, check: &Check, result: Option<&str>) -> Finding {
        let on = if result.is_some() { CheckPoint::Result } else { CheckPoint::Call };
        let start_us = self.elapsed_us();
        let Answer { verdict, reason } = match self.exchange(check, on, result, start_us).await {
            Ok(answer) => answer,
            Err(cause) => Answer { verdict: Verdict::Failed, reason: Some(cause.to_string()) },
        };
        let reason = reason.map(|words| {
            let words = self.secrets.redact(&words).into_owned();
            let words = scrub_text(&words).unwrap_or(words);
            printable(&excerpt(&words, MAX_REASON_BYTES)).into()
        });
        let has_failed = verdict == Verdict::Failed;
        if has_failed {
            let call_id = &self.call_id;
            tracing::warn!(call_id, check = check.name, reason, "a check gave no verdict");
        }
        let is_waived = check.rule.is_audit || (has_failed && check.fails_open);
        let record = CheckRecord {
            name: check.name.clone(),
            on,
            verdict: verdict.as_recorded(),
            reason,
            enforced: !is_waived,
            start_us,
            duration_us: self.elapsed_us() - start_us,
        };
        Finding { verdict: if is_waived { Verdict::Pass } else { verdict }, record }
    }

    async fn exchange(
        &self,
        check: &Check,
        on: CheckPoint,
        result: Option<&str>,
        start_us: u64,
    ) -> Result<Answer, CheckError> {
        let body = match &check.authzen {
            Some(names) => authzen::request(self, names, on, result),
            None => own_form::request(self, check, on, result),
        };
        let span = check_span(&self.call_id, start_us);
        let trace = self.trace.clone().map(|own| TraceContext { span, ..own });
        let answer = self.client.post(check, &Ulid::generate().to_string(), trace, body).await?;
        match check.authzen {
            Some(_) => authzen::read(&answer, on),
            None => own_form::read(&answer, on),
        }
    }

    fn elapsed_us(&self) -> u64 {
        self.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
    }
}

impl Verdict {
    fn as_recorded(&self) -> CheckVerdict {
        match self {
            Self::Pass => CheckVerdict::Pass,
            Self::Refuse => CheckVerdict::Refuse,
            Self::Ask => CheckVerdict::Ask,
            Self::Rewrite(_) => CheckVerdict::Rewrite,
            Self::Failed => CheckVerdict::Failed,
        }
    }
}

impl Finding {
    /// `: ` and the reason, if there is one.
    pub fn because(&self) -> String {
        self.record.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
    }
}

/// Why a service gave no verdict. None quotes its answer, which may echo the call's data.
#[derive(Debug, thiserror::Error)]
enum CheckError {
    #[error("it did not answer within {}", humantime::format_duration(*.0))]
    Timeout(std::time::Duration),
    #[error("{}", .0.message)]
    Unreachable(toolgate_adapter::UpstreamError),
    #[error("it answered with HTTP status {0}")]
    Status(u16),
    #[error("its answer is no JSON object, or repeats a key")]
    NotJson,
    #[error("its answer has no `verdict` of `pass`, `refuse`, `ask` or `rewrite`")]
    NoVerdict,
    #[error("its answer has no `decision` of true or false")]
    NoDecision,
    #[error("its `rewrite` has no object under `arguments`")]
    NoArguments,
    #[error("its `rewrite` has no tool's result under `result`, with a list under `content`")]
    NoResult,
}
