//! A call that needs approval: finds its ruling, or opens a request and puts it to a person.

use toolgate_config::Approvals;
use toolgate_core::ApprovalUse;
use toolgate_policy::{Approver, Decision};
use toolgate_store::{Approval, ApprovalRequest, Durability, GrantScope, Ruling, StoreError};
use toolgate_wire::elicitation::{self, Answer};
use toolgate_wire::text::{printable, visible_json};

use super::hold::{self, Ended};
use crate::failure::{Code, Ends, Failure, Shown, Stage, Stop, sentence};
use crate::path::validate::Valid;
use crate::path::{Call, Prompter, capture};

/// Stands for the trust table among the ids of rules, which cannot look like this.
const TRUST_TABLE: &str = "(trust)";
/// A user is asked only about a call that can be shown whole.
const MAX_SHOWN_BYTES: usize = 16 << 10;

/// Returns an approval that is in force. It is used up only if the call passes its limits.
pub async fn obtain(
    call: &mut Call<'_>,
    valid: &Valid,
    decision: &Decision,
) -> Result<Approval, Stop> {
    let settings = &valid.resolved().config().gateway.approvals;
    let ask = describe(call, valid, decision, settings);
    let approval = find_or_request(call, &ask, settings).await?;
    call.entry.detail.approval =
        Some(ApprovalUse { id: approval.id.clone(), decided_by: approval.decided_by.clone() });
    match approval.ruling {
        Some(Ruling::Approved(_)) => return Ok(approval),
        Some(Ruling::Rejected) => return Err(rejected(call, approval).await.into()),
        None => {}
    }

    let may_ask_user =
        ask.approver == Approver::User && call.entry.detail.arguments_bytes <= MAX_SHOWN_BYTES;
    let prompter = if may_ask_user { call.prompter.clone() } else { Prompter::None };
    let brought = call.params.answer.take().filter(|(state, _)| *state == approval.nonce);
    let mut question = None;
    match (prompter, brought) {
        (Prompter::ByRetry, Some((_, Answer::None))) | (Prompter::None, _) => {}
        (Prompter::ByRetry, Some((_, answer))) => {
            return Err(answered(call, &approval, answer, settings).await);
        }
        (Prompter::ByRetry, None) if call.hold.is_some() => {}
        (Prompter::ByRetry, None) => {
            let shown =
                Shown::Question(elicitation::input_required(&wording(call, &ask), &approval.nonce));
            return Err(Failure { shown, ..still_open(&ask) }.into());
        }
        (Prompter::Live(put), _) => question = Some(put(wording(call, &ask))),
    }
    Err(match hold::wait(call, valid, &approval, &ask, question).await? {
        Ended::Answered(answer) => answered(call, &approval, answer, settings).await,
        Ended::Rejected(approval) => rejected(call, *approval).await.into(),
        Ended::Changed => Stop::Reconsider,
        Ended::TimeUp => still_open(&ask).into(),
    })
}

fn describe(
    call: &Call<'_>,
    valid: &Valid,
    decision: &Decision,
    settings: &Approvals,
) -> ApprovalRequest {
    let rules = || decision.deciding().map(|finding| &finding.rule);
    let mut ids: Vec<_> = rules().map(|rule| rule.id.clone()).collect();
    ids.extend(ids.is_empty().then(|| TRUST_TABLE.to_owned()));
    ApprovalRequest {
        principal: call.entry.principal.clone(),
        run: call.entry.run.clone(),
        tool: call.entry.tool.clone(),
        schema_hash: valid.resolved().tool().hash.to_string(),
        call_hash: valid.call_hash(),
        rules: ids,
        approver: rules().map(|rule| rule.approver).max().unwrap_or(settings.approver),
        reason: decision.reason().into_owned(),
    }
}

async fn find_or_request(
    call: &Call<'_>,
    ask: &ApprovalRequest,
    settings: &Approvals,
) -> Result<Approval, Failure> {
    let (wanted, lifetime) = (ask.clone(), settings.expire);
    let arguments = capture::scrubbed_json(shown_arguments(call));
    let found = call.engine.store.governance.update(Durability::Written, move |tables| {
        Ok(match tables.approval_for(&wanted)? {
            Some(approval) => Some((approval, false)),
            None => tables
                .request_approval(&wanted, &arguments, lifetime)?
                .map(|approval| (approval, true)),
        })
    });
    let (approval, is_new) = found.await.map_err(no_state)?.ok_or_else(|| {
        let message =
            "The call needs approval, and too many requests are open already. Tell the user.";
        Stage::Authorize.refuses(Code::ApprovalRequired, message)
    })?;
    if is_new {
        let (call_id, run, tool, id) = (&call.entry.id, &ask.run, &ask.tool, &approval.id);
        tracing::warn!(
            tool,
            call_id,
            run,
            "approval needed: see `toolgate approvals list`, request {id}"
        );
        settings
            .webhook
            .iter()
            .for_each(|endpoint| call.engine.webhook.announce(endpoint, &approval));
    }
    Ok(approval)
}

/// Stores a user's answer. The call then starts over, and finds it like any other ruling.
async fn answered(
    call: &Call<'_>,
    approval: &Approval,
    answer: Answer,
    settings: &Approvals,
) -> Stop {
    let ruling =
        if answer == Answer::Yes { Ruling::Approved(GrantScope::Once) } else { Ruling::Rejected };
    let (id, by, lifetime) =
        (approval.id.clone(), format!("user:{}", call.entry.principal), settings.expire);
    let store = &call.engine.store;
    match store
        .governance
        .update(Durability::Written, move |tables| tables.rule(&id, ruling, &by, true, lifetime))
        .await
    {
        Ok(ruled) => ruled.iter().for_each(|approval| store.ledger.append_event(approval.event())),
        Err(cause) => return no_state(cause).into(),
    }
    Stop::Reconsider
}

/// A rejection answers one call. The same call after that opens a new request.
async fn rejected(call: &mut Call<'_>, approval: Approval) -> Failure {
    call.entry.detail.approval =
        Some(ApprovalUse { id: approval.id.clone(), decided_by: approval.decided_by.clone() });
    let _ = call
        .engine
        .store
        .governance
        .update(Durability::Written, move |tables| tables.spend(&approval))
        .await;
    let message = "A person rejected this call. Nothing was sent. Do not try it again, or in another way, unless the user asks.";
    Stage::Authorize.refuses(Code::ApprovalRejected, message)
}

/// Names neither the request nor a command, or a model with a shell could approve its own call.
fn still_open(ask: &ApprovalRequest) -> Failure {
    let message = format!(
        "The call needs a person's approval, and has none yet. Reason: {} Nothing was sent. Tell the \
         user. The request stays open, and the same call will pass once it is approved.",
        sentence(&ask.reason)
    );
    Stage::Authorize.refuses(Code::ApprovalRequired, message)
}

fn wording(call: &Call<'_>, ask: &ApprovalRequest) -> String {
    let (tool, reason) = (printable(&ask.tool), sentence(printable(&ask.reason)));
    elicitation::params(&format!(
        "Allow this call to {tool}?\n\n{}\n\nReason: {reason}",
        shown_arguments(call)
    ))
}

fn shown_arguments(call: &Call<'_>) -> String {
    visible_json(call.entry.arguments.as_deref().filter(|json| *json != "null").unwrap_or("{}"))
}

pub(super) fn no_state(cause: StoreError) -> Failure {
    Stage::Authorize.lacks_state(cause)
}
