//! What people were asked, and what they said.
//!
//! Several calls can share one request for approval, and a call can give up before the answer, or
//! pass by the answer to another. So the ledger's events complete what its calls say.

use serde::{Deserialize, Serialize};
use toolgate_core::{CallRecord, CallState, Code, Event};
use toolgate_engine::{Awaited, OngoingCall};
use toolgate_policy::Action;
use toolgate_store::{EntryFilter, Filter, LedgerReader, StoreError};
use toolgate_wire::json::gist;
use utoipa::ToSchema;

use super::{BoundedList, Mention, rfc3339};

const MAX_QUESTIONS: usize = 1000;
/// The latest so many events of requests are read, and as many of rulings.
const MAX_EVENTS: u32 = 10_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Question {
    /// The id of the request.
    pub approval: String,
    #[schema(required)]
    pub reason: Option<String>,
    /// `approved`, `rejected`, `waiting` or `unanswered`, or `not run` if a client that asks its
    /// user itself has not run the call.
    pub answer: &'static str,
    #[schema(required)]
    pub by: Option<String>,
    /// How many calls it let pass.
    pub passed: u64,
    pub first: Mention,
}

/// The detail of an event about a request. Each kind of event has only some of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RequestEvent {
    pub approval: String,
    pub principal: String,
    pub run: String,
    groups: Vec<String>,
    tool: String,
    reason: Option<String>,
    arguments: Option<String>,
    by: Option<String>,
    approvals_needed: usize,
    answered: Vec<String>,
    taken_back_from: Option<String>,
}

pub(super) struct Questions(BoundedList<String, Question>);

/// The id of the request that `call` had to ask with, or be answered by.
pub(super) fn request_of(call: &CallRecord) -> Option<&String> {
    let used =
        call.detail.approval.as_ref().filter(|_| call.detail.decision == Some(Action::Ask))?;
    Some(&used.id)
}

/// The events of the requests that were opened, or put to a client's user, oldest first.
pub(super) async fn requests(
    ledger: &LedgerReader,
    filter: &Filter,
) -> Result<Vec<(Event, RequestEvent)>, StoreError> {
    events(ledger, filter, ["approval_requested", "asked"]).await
}

async fn events(
    ledger: &LedgerReader,
    filter: &Filter,
    names: [&str; 2],
) -> Result<Vec<(Event, RequestEvent)>, StoreError> {
    let wanted = EntryFilter {
        fields: Filter { groups: None, ..filter.clone() },
        event_names: names.map(String::from).into(),
        ..EntryFilter::default()
    };
    let mut found = Vec::new();
    for mut event in ledger.latest_events(wanted, MAX_EVENTS).await? {
        let detail: RequestEvent = serde_json::from_value(event.detail.take())
            .map_err(|_| StoreError::Malformed(format!("the event {}", event.id)))?;
        if filter.admits_groups(&detail.groups) {
            found.push((event, detail));
        }
    }
    Ok(found)
}

impl Questions {
    pub fn new() -> Self {
        Self(BoundedList::with_room(MAX_QUESTIONS))
    }

    fn entry(&mut self, request: &str, first: impl FnOnce() -> Mention) -> Option<&mut Question> {
        self.0.entry(request.to_owned(), || Question {
            approval: request.to_owned(),
            reason: None,
            answer: "unanswered",
            by: None,
            passed: 0,
            first: first(),
        })
    }

    pub fn add_call(&mut self, call: &CallRecord) {
        let Some(question) = request_of(call).and_then(|id| self.entry(id, || call.into())) else {
            return;
        };
        question.reason = call.detail.reason.as_deref().map(String::from);
        let Some(by) = call.detail.approval.as_ref().and_then(|used| used.decided_by.clone())
        else {
            if call.detail.client_call.is_some() && call.state == CallState::Cancelled {
                question.answer = "not run";
            }
            return;
        };
        question.by = Some(by);
        if call.code == Some(Code::ApprovalRejected) {
            question.answer = "rejected";
        } else {
            question.answer = "approved";
            question.passed += u64::from(call.state != CallState::Refused);
        }
    }

    pub fn add_waiting(&mut self, call: &OngoingCall) {
        if let Awaited::Approval(request) = &call.awaits
            && let Some(question) = self.entry(request, || call.into())
        {
            question.answer = "waiting";
        }
    }

    /// Adds the requests of `filter` that no call has named, and the rulings that none has met.
    pub async fn add_events(
        &mut self,
        ledger: &LedgerReader,
        filter: &Filter,
    ) -> Result<(), StoreError> {
        for (event, request) in requests(ledger, filter).await? {
            let RequestEvent { approval, principal, run, tool, reason, arguments, .. } = request;
            let first =
                || Mention { call: None, at: rfc3339(event.at), run, principal, tool, gist: None };
            let Some(question) = self.entry(&approval, first) else { continue };
            question.reason = question.reason.take().or(reason);
            question.first.gist = question.first.gist.take().or(arguments.as_deref().map(gist));
        }
        // A ruling names no run, and can come at any later time.
        let later = Filter { run: None, until: None, ..filter.clone() };
        for (event, ruling) in events(ledger, &later, ["approved", "rejected"]).await? {
            if ruling.approvals_needed > 0 || ruling.taken_back_from.is_some() {
                continue;
            }
            for request in ruling.answered.iter().chain([&ruling.approval]) {
                if let Some(question) = self.0.get_mut(request).filter(|it| it.by.is_none()) {
                    question.answer =
                        if event.name == "approved" { "approved" } else { "rejected" };
                    question.by.clone_from(&ruling.by);
                }
            }
        }
        Ok(())
    }

    /// The questions in their order, and how often one found no room.
    pub fn finish(mut self) -> (Vec<Question>, u64) {
        self.0.values.sort_by(|a, b| a.approval.cmp(&b.approval));
        (self.0.values, self.0.left_out)
    }
}
