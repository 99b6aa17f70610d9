//! Gets a person's approval for a call that needs one.
//!
//! The store has the ruling, or a request is opened there and the call waits. However a ruling
//! comes, from the user at the client or from an operator, it is stored and the call starts over.
//! So an approved call is always judged again by the policy that is then in force. The approval is
//! only found here: it is used up as the store admits the call.
//!
//! A client that runs a tool itself may ask its user itself. The call then goes on with its request
//! open, and the answer shows in whether the client runs it.

mod hold;
mod question;

use hold::{Hold, HoldEnd};
use tokio::time::Instant;
use toolgate_config::{Approvals, LOCAL_PRINCIPAL};
use toolgate_core::{ApprovedBy, Code, Stage};
use toolgate_policy::{Approver, GrantLimit, TRUST_TABLE};
use toolgate_store::{
    Approval, ApprovalRequest, Decider, GrantScope, NewRuling, RequestOutcome, Ruling, StoreError,
};
use toolgate_wire::elicitation::{self, Reach, UserAnswer};
use toolgate_wire::text::visible_json;

use crate::call::{Call, Draft, Failure, Presentation, Prompter, Stop, scrubbed_json, sentence};
use crate::path::authorize::{Authorized, store_failure};
use crate::path::repeats::Original;

/// A user is asked only about a call that can be shown whole.
const MAX_SHOWN_BYTES: usize = 16 << 10;

const TOO_MANY: &str =
    "The call needs approval, and too many requests are open already. Tell the user.";
const REJECTED: &str = "A person rejected this call. Nothing was sent. Do not try it again, or in \
    another way, unless the user asks.";
const REJECTED_FOR_A_REASON: &str = "A person rejected this call. Nothing was sent. Do not try it \
    again, or in another way, unless the user or their reason asks for that. Their reason:";

/// A call that has an approval in force, needs none, or is run only if its client gets one.
pub struct Approved {
    original: Original,
    approval: Option<Box<Approval>>,
}

/// How far a call's wait for approval has got, over all of its passes.
#[derive(Default)]
pub struct ApprovalWait {
    hold: Option<Hold>,
    /// The id of the request that the call has last waited on.
    request: Option<String>,
    /// The answer that the request brought counts once.
    has_used_answer: bool,
    /// The open request that the client is to put to its user, in its own dialog.
    pub left_to_client: Option<Box<Approval>>,
}

impl Approved {
    pub fn original(&self) -> &Original {
        &self.original
    }

    pub fn authorized(&self) -> &Authorized {
        self.original.authorized()
    }

    pub fn approval(&self) -> Option<&Approval> {
        self.approval.as_deref()
    }
}

pub async fn approve(
    call: &Call<'_>,
    draft: &mut Draft,
    original: Original,
    wait: &mut ApprovalWait,
) -> Result<Approved, Stop> {
    let mut approval = None;
    wait.left_to_client = None;
    if original.authorized().needs_approval() {
        let obtained = Box::pin(obtain(call, draft, original.authorized(), wait)).await?;
        approval = obtained.map(Box::new);
    }
    // Left open, its request could be approved too, and would let the same call pass again.
    if let Some(own) = wait.request.take()
        && wait.left_to_client.is_none()
        && approval.as_ref().is_none_or(|used| used.id != own)
    {
        Box::pin(call.store().close_request(&own)).await.map_err(store_failure)?;
    }
    Ok(Approved { original, approval })
}

/// A request for approval that nobody has ruled on.
struct OpenRequest<'a> {
    authorized: &'a Authorized,
    request: ApprovalRequest,
    stored: Approval,
    preview: Option<crate::preview::UserPreview>,
}

/// `None` if the question is left to the client.
async fn obtain(
    call: &Call<'_>,
    draft: &mut Draft,
    authorized: &Authorized,
    wait: &mut ApprovalWait,
) -> Result<Option<Approval>, Stop> {
    let settings = settings_of(authorized);
    let request = describe(call, authorized);
    let preview = crate::preview::prepare(call, draft, authorized, &request).await;
    let mut stored = find_or_open(call, draft, &request, settings).await?;
    draft.note_approval(&stored);
    let client_asks = call.hook.as_ref().is_some_and(|hook| hook.client_asks);
    match stored.ruling {
        Some(Ruling::Approved(_)) => Ok(Some(stored)),
        None if client_asks && request.approver == Approver::User => {
            // The stored request lacks `max_grant`.
            stored.ask = request;
            wait.left_to_client = Some(Box::new(stored));
            Ok(None)
        }
        Some(Ruling::Rejected) => Err(rejected(call, draft, &stored).await.into()),
        None => {
            Err(ask(call, draft, &OpenRequest { authorized, request, stored, preview }, wait).await)
        }
    }
}

/// Puts the request to the user, if that is allowed and possible, and waits for anyone's ruling.
async fn ask(
    call: &Call<'_>,
    draft: &mut Draft,
    pending: &OpenRequest<'_>,
    wait: &mut ApprovalWait,
) -> Stop {
    let OpenRequest { request, stored, .. } = pending;
    wait.request = Some(stored.id.clone());
    let may_ask_user =
        request.approver == Approver::User && draft.entry.detail.arguments_bytes <= MAX_SHOWN_BYTES;
    let prompter = if may_ask_user { &call.prompter } else { &Prompter::None };
    let question = match (prompter, wait.take_answer(call, stored)) {
        (Prompter::Live(put), _) => Some(put(question::params(call, draft, pending))),
        (Prompter::ByRetry, Some(answer @ (UserAnswer::Yes(_) | UserAnswer::No))) => {
            return store_answer(call, pending, answer).await;
        }
        (Prompter::ByRetry, None) if wait.hold.is_none() => {
            let params = question::params(call, draft, pending);
            let result = elicitation::input_required(&params, &stored.nonce);
            return still_open(pending).presented_as(Presentation::Question(result)).into();
        }
        // The user cannot answer, or has declined to. An operator still can.
        (Prompter::ByRetry | Prompter::None, _) => None,
    };
    if question.is_none() && wait.hold.is_none() {
        notify_desktop(call, pending);
    }
    let mut patience = settings_of(pending.authorized).wait;
    if let Some(hook) = &call.hook {
        patience = patience.min(hook.hold_until.saturating_duration_since(Instant::now()));
    }
    let hold = wait.hold.get_or_insert_with(|| Hold::new(patience));
    match hold.wait(call, draft, pending, question).await {
        Ok(HoldEnd::Answered(answer)) => store_answer(call, pending, answer).await,
        Ok(HoldEnd::Rejected(rejection)) => rejected(call, draft, &rejection).await.into(),
        Ok(HoldEnd::Changed) => Stop::Reconsider,
        Ok(HoldEnd::TimeUp) => still_open(pending).into(),
        Err(failure) => failure.into(),
    }
}

/// Only the local principal's client is on this desktop, and a command says it in its own output.
fn notify_desktop(call: &Call<'_>, pending: &OpenRequest<'_>) {
    let gateway = &pending.authorized.outbound().resolved().pass().config.gateway;
    if gateway.approvals.notify && call.principal() == LOCAL_PRINCIPAL && call.hop.is_some() {
        call.engine.desktop.announce(&pending.request, &gateway.folder);
    }
}

impl ApprovalWait {
    /// The answer that the call brought, if that is to this request and has not been used.
    fn take_answer(&mut self, call: &Call<'_>, stored: &Approval) -> Option<UserAnswer> {
        let brought = call.approval_answer.as_ref()?;
        let was_used = std::mem::replace(&mut self.has_used_answer, true);
        (!was_used && brought.nonce == stored.nonce).then_some(brought.answer)
    }
}

fn settings_of(authorized: &Authorized) -> &Approvals {
    &authorized.outbound().resolved().pass().config.gateway.approvals
}

/// The request that the call would open.
pub fn describe(call: &Call<'_>, authorized: &Authorized) -> ApprovalRequest {
    let outbound = authorized.outbound();
    let decision = authorized.decision();
    let deciding = || decision.deciding().map(|finding| &finding.rule);
    let config = &outbound.resolved().pass().config;
    let mut rules: Vec<_> = deciding().map(|rule| rule.id.clone()).collect();
    let mut strictest = deciding().map(|rule| rule.terms.approver).max();
    if decision.is_guard_asking {
        rules.extend(authorized.assessment().grants().into_iter().map(String::from));
        strictest = strictest.max(Some(config.gateway.guard.approver));
    } else if rules.is_empty() {
        rules.push(TRUST_TABLE.to_owned());
    }
    if let Some(footprint) = authorized.footprint().filter(|_| call.hook.is_some()) {
        rules.extend(footprint.target_grants(call.store().fingerprinter()));
    }
    let terms = Vec::from_iter(deciding().map(|rule| rule.terms_among(&rules)));
    ApprovalRequest {
        principal: call.principal().to_owned(),
        groups: outbound.resolved().pass().principal.groups.clone(),
        run: call.run.name.clone(),
        tool: outbound.tool_name().to_owned(),
        schema_hash: outbound.tool().hash.to_string(),
        exact_hash: outbound.exact_hash().to_owned(),
        max_grant: config.max_grant(&rules, &terms),
        rules,
        terms,
        approver: strictest.unwrap_or(settings_of(authorized).approver),
        reason: decision.reason().into_owned(),
    }
}

async fn find_or_open(
    call: &Call<'_>,
    draft: &Draft,
    request: &ApprovalRequest,
    settings: &Approvals,
) -> Result<Approval, Failure> {
    let arguments = scrubbed_json(shown_arguments(draft));
    let outcome = call.store().request_approval(request, arguments, settings.expire).await;
    let opened = match outcome.map_err(store_failure)? {
        RequestOutcome::Found(approval) => return Ok(approval),
        RequestOutcome::Opened(approval) => approval,
        RequestOutcome::TooMany => return Err(refused(Code::ApprovalRequired, TOO_MANY)),
    };
    tracing::warn!(
        tool = request.tool,
        call_id = call.id,
        run = request.run,
        "approval needed: see `toolgate approvals list`, request {}",
        opened.id
    );
    Ok(opened)
}

/// Stores a user's answer. The call then starts over, and finds it like any other ruling.
async fn store_answer(call: &Call<'_>, pending: &OpenRequest<'_>, answer: UserAnswer) -> Stop {
    let max_grant = pending.request.max_grant;
    let mut lifetime = settings_of(pending.authorized).expire;
    let ruling = match answer {
        UserAnswer::No | UserAnswer::None => Ruling::Rejected,
        // A choice that was not offered still says yes to this call.
        UserAnswer::Yes(reach) if !is_offered(reach, max_grant) => {
            Ruling::Approved(GrantScope::Once)
        }
        UserAnswer::Yes(Reach::Once) => Ruling::Approved(GrantScope::Once),
        UserAnswer::Yes(Reach::Run) => {
            lifetime = GrantScope::lifetime_of_run(max_grant);
            Ruling::Approved(GrantScope::Run)
        }
        UserAnswer::Yes(Reach::Always) => Ruling::Approved(GrantScope::Always),
    };
    let ruling = NewRuling::new(&pending.stored.id, ruling, lifetime, user_of(call));
    match call.store().decide_approval(ruling).await {
        // If an operator was quicker, the next pass finds that ruling instead.
        Ok(_) => Stop::Reconsider,
        Err(cause) => store_failure(cause).into(),
    }
}

fn user_of(call: &Call<'_>) -> Decider {
    Decider { name: format!("user:{}", call.principal()), is_user: true, principal: None }
}

/// Stores the yes that a user has given in their client's dialog, and uses it up. The client has
/// run the call, which is how that is known.
pub async fn note_clients_approval(call: &Call<'_>, draft: &mut Draft) -> Result<(), StoreError> {
    let used = draft.entry.detail.approval.as_mut();
    let Some(used) = used.filter(|used| used.decided_by.is_none()) else { return Ok(()) };
    let user = user_of(call);
    used.decided_by = Some(user.name.clone());
    used.authenticated = Some(false);
    used.approved_by = vec![ApprovedBy { name: user.name.clone(), authenticated: false }];
    let once = Ruling::Approved(GrantScope::Once);
    let lifetime = call.engine.snapshot().config.gateway.approvals.expire;
    // If it has expired, or an operator was quicker, the user's yes is in the call's entry alone.
    let ruling = NewRuling::new(&used.id, once, lifetime, user);
    if let Ok(decided) = call.store().decide_approval(ruling).await? {
        call.store().use_up_approval(decided.approval).await?;
    }
    Ok(())
}

async fn rejected(call: &Call<'_>, draft: &mut Draft, rejection: &Approval) -> Failure {
    draft.note_approval(rejection);
    if let Err(cause) = call.store().use_up_rejection(rejection).await {
        tracing::warn!(call_id = call.id, "the rejection will answer the next call too: {cause}");
    }
    match &rejection.rejection_reason {
        Some(reason) => {
            refused(Code::ApprovalRejected, format!("{REJECTED_FOR_A_REASON} {reason}"))
        }
        None => refused(Code::ApprovalRejected, REJECTED),
    }
}

/// Names neither the request nor a command, or a model with a shell could approve its own call.
fn still_open(pending: &OpenRequest<'_>) -> Failure {
    let mut stored = pending.stored.clone();
    stored.update_terms(pending.request.terms.clone());
    let need = match stored.waiting_for() {
        Some(people) => format!("The call needs the approval of {people}."),
        None => "The call needs a person's approval, and has none yet.".to_owned(),
    };
    let message = format!(
        "{need} Reason: {} Nothing was sent. Tell the user. The request stays open, and the same \
         call will pass once it is approved.",
        sentence(&pending.request.reason)
    );
    refused(Code::ApprovalRequired, message)
}

fn is_offered(reach: Reach, max_grant: GrantLimit) -> bool {
    match reach {
        Reach::Once => true,
        Reach::Run => max_grant >= GrantLimit::Run,
        Reach::Always => max_grant == GrantLimit::Always,
    }
}

/// The arguments that would be sent, less the gateway's own credentials.
fn shown_arguments(draft: &Draft) -> String {
    visible_json(draft.entry.arguments.as_deref().filter(|json| *json != "null").unwrap_or("{}"))
}

fn refused(code: Code, message: impl Into<String>) -> Failure {
    Failure::refused(Stage::Authorize, code, message)
}
