//! Numbers the calls of each run.
//!
//! Steps are counted in the table `runs`, so that they go on across restarts and processes. A batch
//! first reserves a step for each call that may need one, in one write for each run, and at its end
//! returns those of the calls that were not admitted.

use std::collections::BTreeMap;

use toolgate_core::CallRecord;

use super::queue::QueuedRecord;

/// The steps that one batch needs. The runs are sorted, so that replicas lock them in one order.
pub struct Steps<'a>(BTreeMap<(&'a str, &'a str), RunSteps<'a>>);

pub struct RunSteps<'a> {
    pub principal: &'a str,
    pub run: &'a str,
    pub is_implicit: bool,
    /// At first the number to reserve, and after the batch the number to return.
    pub unused: i64,
    /// The run's count after the reservation, which the backend fills in.
    pub last_reserved: i64,
}

impl<'a> Steps<'a> {
    pub fn needed_by(batch: &'a [QueuedRecord]) -> Self {
        let mut steps = Self(BTreeMap::new());
        for call in batch.iter().filter_map(|pending| pending.record.as_call()) {
            if call.step.is_none() {
                steps.of(call).unused += 1;
            }
        }
        steps
    }

    /// The runs that have steps to reserve or to return, sorted by principal and run.
    pub fn runs(&mut self) -> Vec<&mut RunSteps<'a>> {
        self.0.values_mut().filter(|run| run.unused > 0).collect()
    }

    /// The step that `call` has already, or else the next of its run.
    pub fn take(&mut self, call: &'a CallRecord) -> i64 {
        if let Some(step) = call.step {
            return step;
        }
        let run = self.of(call);
        run.unused -= 1;
        run.last_reserved - run.unused
    }

    fn of(&mut self, call: &'a CallRecord) -> &mut RunSteps<'a> {
        self.0.entry((&call.principal, &call.run)).or_insert_with(|| RunSteps {
            principal: &call.principal,
            run: &call.run,
            is_implicit: call.run_is_implicit,
            unused: 0,
            last_reserved: 0,
        })
    }
}
