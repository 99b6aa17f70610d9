//! The end of a doubt: a person's word, or the upstream's late answer.
//!
//! It takes the call out of `doubts`, along with the calls that it was a fallback for or fell back
//! on, and gives each of them a further entry.

use toolgate_core::{CallRecord, CallState, Code, Compensation, Resolution};
use toolgate_wire::digest::sha256;

#[derive(Debug)]
pub struct Settlement {
    /// The id of the uncertain call.
    pub id: String,
    /// `Succeeded` or `Failed`.
    pub state: CallState,
    pub resolution: Resolution,
    pub answer: Option<LateAnswer>,
}

#[derive(Debug)]
pub struct LateAnswer {
    /// JSON text.
    pub result: String,
    pub compensation: Option<Compensation>,
}

impl Settlement {
    /// The calls to settle, given those that were `lifted` out of doubt. An answer counts even
    /// after a person has spoken.
    pub(crate) fn calls(&self, lifted: Vec<String>) -> Vec<String> {
        if lifted.is_empty() && self.answer.is_some() { vec![self.id.clone()] } else { lifted }
    }

    /// The further entry of one of those calls, given its latest.
    pub(crate) fn apply(&self, mut call: CallRecord) -> CallRecord {
        call.state = self.state;
        call.code = None;
        call.detail.resolution = Some(self.resolution.clone());
        if let Some(LateAnswer { result, compensation }) = &self.answer {
            if self.state == CallState::Failed {
                call.code = Some(Code::ToolError);
            }
            call.detail.result_bytes = Some(result.len());
            call.detail.result_hash = Some(sha256(result.as_bytes()));
            call.detail.compensation = if call.id == self.id { compensation.clone() } else { None };
            call.result = Some(result.clone());
        }
        call
    }
}
