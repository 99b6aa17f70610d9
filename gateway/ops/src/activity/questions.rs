//! What people were asked, and what they said. Several calls can share one request for approval.

use serde::Serialize;
use serde_json::Value;
use toolgate_core::{CallRecord, CallState, Code, Event};
use toolgate_policy::Action;
use toolgate_wire::json::gist;
use utoipa::ToSchema;

use super::{BoundedList, Mention, rfc3339};

pub(super) const MAX_QUESTIONS: u32 = 1000;
const UNANSWERED: &str = "unanswered";

#[derive(Debug, Serialize, ToSchema)]
pub struct Question {
    /// The id of the request.
    pub approval: String,
    #[schema(required)]
    pub reason: Option<String>,
    /// `approved`, `rejected` or `unanswered`, as far as its calls found out.
    pub answer: &'static str,
    #[schema(required)]
    pub by: Option<String>,
    /// How many calls it let pass.
    pub passed: u64,
    pub first: Mention,
}

pub(super) struct Questions(BoundedList<String, Question>);

/// The id of the request that `call` had to ask with, or be answered by.
pub(super) fn request_of(call: &CallRecord) -> Option<&String> {
    let used =
        call.detail.approval.as_ref().filter(|_| call.detail.decision == Some(Action::Ask))?;
    Some(&used.id)
}

impl Question {
    fn unanswered(approval: &str, reason: Option<&str>, first: Mention) -> Self {
        let reason = reason.map(String::from);
        Self {
            approval: approval.to_owned(),
            reason,
            answer: UNANSWERED,
            by: None,
            passed: 0,
            first,
        }
    }
}

impl Questions {
    pub fn new() -> Self {
        Self(BoundedList::with_room(MAX_QUESTIONS as usize))
    }

    pub fn add_call(&mut self, call: &CallRecord) {
        let Some(id) = request_of(call) else { return };
        let first = || Question::unanswered(id, call.detail.reason.as_deref(), call.into());
        let Some(question) = self.0.entry(id.clone(), first) else { return };
        let decided_by = call.detail.approval.as_ref().and_then(|used| used.decided_by.clone());
        let Some(by) = decided_by else { return };
        question.by = Some(by);
        if call.code == Some(Code::ApprovalRejected) {
            question.answer = "rejected";
        } else {
            question.answer = "approved";
            question.passed += u64::from(call.state != CallState::Refused);
        }
    }

    /// A question that a client has put to its user is only an `asked` event, until a call follows.
    pub fn add_event(&mut self, event: &Event) {
        let text = |key| event.detail.get(key).and_then(Value::as_str);
        let Some(id) = text("approval") else { return };
        let first = || {
            let mention = Mention {
                call: None,
                at: rfc3339(event.at),
                run: text("run").unwrap_or_default().to_owned(),
                principal: text("principal").unwrap_or_default().to_owned(),
                tool: text("tool").unwrap_or_default().to_owned(),
                gist: text("arguments").map(gist),
            };
            Question::unanswered(id, text("reason"), mention)
        };
        self.0.entry(id.to_owned(), first);
    }

    /// The questions in their order, and the number of calls whose own there was no room for.
    pub fn finish(mut self) -> (Vec<Question>, u64) {
        self.0.values.sort_by(|a, b| a.first.at.cmp(&b.first.at));
        (self.0.values, self.0.left_out)
    }
}
