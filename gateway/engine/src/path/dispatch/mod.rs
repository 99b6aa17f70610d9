//! Sends the call: again if that is safe and may help, and then to its fallbacks.

mod attempt;
mod clearance;
mod late;
mod relay;
mod retry;
mod switch;
mod verdict;

use std::sync::Arc;

pub(super) use late::Late;
pub(crate) use late::MAX_LATE_ANSWERS;
pub(super) use relay::{Screen, abilities};
use toolgate_catalog::Tool;

use super::Call;
use super::record::Recorded;
use crate::failure::Failure;

pub(super) struct Answer {
    /// JSON text, not yet looked at.
    pub result: String,
    /// The one that was called, whichever answered.
    pub tool: Arc<Tool>,
}

pub(super) async fn dispatch(
    call: &mut Call<'_>,
    mut recorded: Recorded<'_>,
) -> Result<Answer, Failure> {
    let outcome = match recorded.take_obstacle() {
        Some(obstacle) => Err(attempt::forgo(call, obstacle)),
        None => retry::send(call, recorded.valid()).await,
    };
    match outcome {
        Err(failure)
            if failure.may_switch && call.has_fallback(recorded.valid().resolved().tool()) =>
        {
            let tool = Arc::clone(recorded.valid().resolved().tool());
            // Its places under the concurrency caps may be the ones that a fallback needs.
            drop(recorded);
            super::limit::give_back(call).await;
            switch::switch(call, tool, failure).await
        }
        outcome => outcome,
    }
}
