//! The event after a call: finds its entry, and takes its result through the remaining stages.

use futures_util::TryStreamExt;
use toolgate_core::{Attempt, AttemptOutcome, CallRecord, CallState, Stage, cpu_bound, cpu_heavy};
use toolgate_hooks::{Action, ActionResult, Ending, Report, ToolUse, Verdict};
use toolgate_output::{Redactor, alteration_notice};
use toolgate_policy::guard::Trait;
use toolgate_store::{Filter, StoreError};
use toolgate_wire::Era;
use toolgate_wire::json::quote;
use toolgate_wire::result::{text_result, tool_error};

use super::Session;
use super::before::denial;
use crate::call::{Call, Draft, Failure, Interrupt};
use crate::footprint::footprint;
use crate::path::approve::note_clients_approval;
use crate::path::authorize::store_failure;
use crate::path::identify::Identified;
use crate::path::limit::LoopWatch;
use crate::path::remember::{Judged, remember};
use crate::path::resolve::find_client_tool;
use crate::path::settle::{FollowUp, settle};
use crate::path::shape::{Shaped, Unshaped, shape};
use crate::path::validate::as_reported;

pub(super) const NOT_RUN: &str = "The client did not run the call to its end: it was refused or \
    interrupted there.";
/// How far back in its run the entry of a call that is no longer open is looked for.
const MAX_EARLIER_CALLS: u32 = 200;

/// What the ledger has on a call that is reported.
enum Earlier {
    /// It is `started`, or was taken for cancelled.
    Unsettled(Box<CallRecord>),
    /// It was refused here, or has been reported before.
    Settled,
    /// The event before it never came, as when the hooks were installed while it ran.
    Nothing,
}

impl Session<'_> {
    pub(super) async fn after(
        &self,
        tool_use: &ToolUse,
        report: &Report,
    ) -> Result<Verdict, StoreError> {
        let mut open = self.engine.store.open_client_calls(self.principal(), &self.run).await?;
        let mut output = report.replaceable.clone();
        let mut is_altered = false;
        let mut withheld = None;
        for (action, result) in tool_use.actions.iter().zip(&report.results) {
            let (stored, is_settled) =
                match self.earlier(&mut open, tool_use, action, result).await? {
                    Earlier::Unsettled(stored) => (Some(*stored), false),
                    Earlier::Settled => (None, true),
                    Earlier::Nothing => (None, result.ending == Ending::Cancelled),
                };
            let terms = Self::terms_after(self.record_of(tool_use));
            let mut identified = self.identify(action, terms, stored);
            if result.ending == Ending::Cancelled && !is_settled {
                cancel(identified, NOT_RUN).await;
                continue;
            }

            let Identified { call, draft, .. } = &mut identified;
            let mut follow_up = FollowUp::default();
            let outcome = if is_settled {
                find_client_tool(call, draft).await.map(|_| None)
            } else {
                Box::pin(take_in(call, draft, result, &mut follow_up)).await.map(Some)
            };
            // Only what the model would read counts. An edit's output holds the whole file besides.
            if redacted(call, draft, &quote(&result.text)).is_some() {
                is_altered = true;
                match &mut output {
                    Some(json) => *json = redacted(call, draft, json).unwrap_or(json.clone()),
                    None => draft.entry.detail.unenforced.push("redaction".into()),
                }
            }
            let Some(outcome) = outcome.transpose() else { continue };
            let has_failed = outcome.is_err();
            if has_failed && output.is_none() && !draft.entry.detail.checks.is_empty() {
                draft.entry.detail.unenforced.push("check".into());
            }
            let Identified { call, draft, .. } = identified;
            let settled = settle(&call, draft, outcome, follow_up).await;
            if has_failed {
                withheld = Some(denial(settled));
            }
        }
        Ok(match (withheld, output) {
            (Some(denial), _) => denial,
            (None, Some(output)) if is_altered => {
                Verdict::Replace { output, notice: alteration_notice() }
            }
            (None, _) => Verdict::NoObjection,
        })
    }

    /// Takes the call's entry out of `open`, or else looks among the latest of the run.
    async fn earlier(
        &self,
        open: &mut Vec<CallRecord>,
        tool_use: &ToolUse,
        action: &Action,
        result: &ActionResult,
    ) -> Result<Earlier, StoreError> {
        let id = &tool_use.id;
        let has_id = |entry: &CallRecord| self.has_id_of(entry, tool_use, action);
        let is_same = |entry: &CallRecord| self.is_entry_of(entry, tool_use, action);
        // Another hook may have changed the arguments, which leaves the id to go by.
        let by_id = || open.iter().position(|entry| id.is_some() && has_id(entry));
        if let Some(index) = open.iter().position(is_same).or_else(by_id) {
            return Ok(Earlier::Unsettled(Box::new(open.remove(index))));
        }

        let filter = Filter {
            run: Some(self.run.clone()),
            principal: Some(self.principal().to_owned()),
            ..Filter::default()
        };
        let mut latest = self.engine.store.reader().calls(filter, Some(MAX_EARLIER_CALLS));
        let mut found = Earlier::Nothing;
        while let Some(entry) = latest.try_next().await? {
            let has_run = result.ending != Ending::Cancelled;
            let was_cut_short = matches!(entry.state, CallState::Cancelled | CallState::Uncertain);
            // A client may report our own refusal as the call's failure.
            let is_our_refusal = entry.state == CallState::Refused
                && result.ending != Ending::Succeeded
                && id.is_some()
                && has_id(&entry);
            if is_same(&entry) && was_cut_short && has_run {
                found = Earlier::Unsettled(Box::new(entry));
            } else if is_our_refusal || (is_same(&entry) && id.is_some()) {
                found = Earlier::Settled;
            }
        }
        Ok(found)
    }
}

/// Ends a call that is `started`, and that the client has not run.
pub(super) async fn cancel(identified: Identified<'_>, why: &str) {
    let Identified { call, mut draft, .. } = identified;
    // This gives the draft its tool, for the metrics. The call ends the same way without.
    let _ = find_client_tool(&call, &mut draft).await;
    let failure = Failure { message: why.to_owned(), ..Interrupt::Cancelled.at(Stage::Dispatch) };
    settle(&call, draft, Err(failure), FollowUp::default()).await;
}

/// The stages from the result's arrival up to `settle`.
async fn take_in(
    call: &Call<'_>,
    draft: &mut Draft,
    result: &ActionResult,
    follow_up: &mut FollowUp,
) -> Result<Shaped, Failure> {
    note_attempt(draft);
    let mut resolved = find_client_tool(call, draft).await?;
    let footprint = call.hook.as_ref().map(|hook| {
        let arguments = resolved.arguments().and_then(|json| json.parse().ok()).unwrap_or_default();
        let (config, tool) = (&resolved.pass().config, &resolved.tool().policy.tool);
        Box::new(cpu_heavy(|| footprint(config, tool, &arguments, &hook.record)))
    });
    if footprint.as_ref().is_some_and(|footprint| footprint.reads_unnamed_files()) {
        draft.shaping.add_secret_settings();
        resolved.set_shaping(draft.shaping.clone());
    }
    let outbound = as_reported(resolved);
    follow_up.loops = LoopWatch::resumed(call, &outbound, &draft.entry);
    note_clients_approval(call, draft).await.map_err(store_failure)?;

    let in_form = if result.ending == Ending::Failed { tool_error } else { text_result };
    let reported = cpu_bound(result.text.len(), || in_form(&result.text, Era::Legacy));
    let unshaped = Unshaped::reported(outbound.clone(), reported);
    let outcome = shape(call, draft.enter(Stage::Shape), unshaped).await;
    // A run remembers only so many results, and many commands print nothing.
    if result.text.trim().is_empty() {
        return outcome;
    }

    let labels = call.store().labels_at(call.principal(), &call.run.name, call.started_at).await;
    let is_unsteered = !labels.map_err(store_failure)?.traits.contains(&Trait::UntrustedContent);
    let is_guess = draft.entry.detail.follows_guess;
    let judged = Judged { outbound: Some(outbound), is_unsteered, is_guess, footprint };
    remember(call, draft, &judged, outcome).await
}

/// The client's run of the call is its one attempt. That includes any wait for the client's user.
fn note_attempt(draft: &mut Draft) {
    let now = draft.elapsed_us();
    let detail = &mut draft.entry.detail;
    let start_us = detail.stages.last().map_or(0, |(_, began)| *began).min(now);
    detail.stages.push((Stage::Dispatch, start_us));
    detail.attempts.push(Attempt {
        outcome: AttemptOutcome::Answered,
        start_us,
        duration_us: now - start_us,
        error: None,
        tool: None,
        call: None,
    });
}

/// `json` under the call's rules for results. `None` if they change nothing.
fn redacted(call: &Call<'_>, draft: &Draft, json: &str) -> Option<String> {
    cpu_bound(json.len(), || {
        let without_secrets = call.secrets().redact_json(json.to_owned());
        let by_rules = Redactor::new(&draft.shaping.results).json(&without_secrets);
        by_rules.or((without_secrets != json).then_some(without_secrets))
    })
}
