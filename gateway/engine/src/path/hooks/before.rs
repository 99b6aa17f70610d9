//! The event before a call: the stages up to `record`, for each command or file of the call.

use tokio::time::Instant;
use toolgate_core::Stage;
use toolgate_hooks::{Asking, ToolUse, Verdict};
use toolgate_policy::GrantLimit;
use toolgate_store::Approval;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::printable;

use super::{Session, after};
use crate::call::{Call, Draft, Failure, HookTerms, Interrupt, Reply, Settled, Stop, sentence};
use crate::path::identify::Identified;
use crate::path::record::Refundable;
use crate::path::settle::{FollowUp, settle};
use crate::path::{Admitted, Carried, admit};

const OTHER_PART_REFUSED: &str = "Another command or file of the same call was refused.";

/// A call that is `started`.
struct Started {
    refundable: Refundable,
    /// The request that the client is to put to its user.
    question: Option<Box<Approval>>,
}

impl Session<'_> {
    /// The client runs all of a call or none, so one refusal cancels what has been started.
    pub(super) async fn before(&self, tool_use: &ToolUse, asking: Asking) -> Verdict {
        let hold_until = Instant::now() + asking.patience;
        let mut started = Vec::new();
        for action in &tool_use.actions {
            let terms = HookTerms {
                record: self.record_of(tool_use),
                client_asks: asking.client_asks,
                hold_until,
                is_continuation: !started.is_empty(),
            };
            let mut identified = self.identify(action, terms, None);
            let Identified { call, draft, .. } = &mut identified;
            match Box::pin(start(call, draft)).await {
                Ok(admitted) => started.push((identified, admitted)),
                Err(failure) => {
                    for (earlier, Started { refundable, .. }) in started {
                        refundable.give_back(&earlier.call).await;
                        after::cancel(earlier, OTHER_PART_REFUSED).await;
                    }
                    let Identified { call, draft, .. } = identified;
                    return denial(settle(&call, draft, Err(failure), FollowUp::default()).await);
                }
            }
        }
        match started.iter().find_map(|(_, started)| started.question.as_deref()) {
            Some(request) => self.question(request),
            None => Verdict::NoObjection,
        }
    }

    fn question(&self, request: &Approval) -> Verdict {
        let reason = format!("toolgate: {}", sentence(printable(&request.ask.reason)));
        let (scope, how_long) = match request.ask.max_grant {
            GrantLimit::Once => return Verdict::Ask { reason, hint: String::new() },
            GrantLimit::Run | GrantLimit::Time(_) => ("run", "in this session"),
            GrantLimit::Always => ("always", "from now on"),
        };
        let place = if self.request.hop.address.is_some() {
            "an operator can run".to_owned()
        } else {
            format!("in {} run", self.engine.snapshot().config.gateway.folder.display())
        };
        let id = &request.id;
        let about = match (request.ask.is_for_arguments(), request.is_for_destinations()) {
            (true, _) => "this same call",
            (false, true) => "this target",
            (false, false) => "any such call",
        };
        let hint = format!(
            "To allow {about} {how_long}, {place} `toolgate approvals approve {id} --for {scope}`."
        );
        Verdict::Ask { reason, hint }
    }
}

/// Makes passes until the call is on record.
async fn start(call: &Call<'_>, draft: &mut Draft) -> Result<Started, Failure> {
    let mut carried = Carried::default();
    loop {
        match admit(call, draft, &mut carried).await {
            Ok(Admitted::Recorded(recorded)) => {
                let refundable = recorded.release().await.refundable;
                return Ok(Started { refundable, question: carried.approval.left_to_client });
            }
            // Only a call with an idempotency key is replayed, and a hook gives none.
            Ok(Admitted::Replay(_)) => return Err(Interrupt::Cancelled.at(Stage::Repeats)),
            Err(Stop::Failed(failure)) => return Err(failure),
            Err(Stop::Reconsider) => draft.start_over(call),
        }
    }
}

/// The model gets the words that it would get from one of the gateway's own tools.
pub(super) fn denial(settled: Settled) -> Verdict {
    let words = match settled.reply {
        Reply::Result(result) => ToolResult::parse(&result).map(|parsed| parsed.text()).ok(),
        Reply::Error(error) => Some(error.message),
        Reply::None => None,
    };
    Verdict::Deny(words.unwrap_or_else(|| "toolgate: the call was cancelled.".into()))
}
