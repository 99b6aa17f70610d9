//! The running calls of this process that another could be a repeat of. The ledger learns of a
//! cancellation or a claim a moment after it happens, and this covers that moment.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// By a call's hash or its idempotency key: the id and cancellation of each call that has it.
#[derive(Default)]
pub struct Twins(Mutex<HashMap<String, Vec<(String, CancellationToken)>>>);

pub struct Membership<'a> {
    twins: &'a Twins,
    likeness: String,
    id: String,
}

impl Twins {
    /// Also says whether it is alone.
    pub fn join(
        &self,
        likeness: &str,
        id: &str,
        cancel: &CancellationToken,
    ) -> (Membership<'_>, bool) {
        let mut all = self.0.lock();
        let members = all.entry(likeness.to_owned()).or_default();
        members.push((id.to_owned(), cancel.clone()));
        (
            Membership { twins: self, likeness: likeness.to_owned(), id: id.to_owned() },
            members.len() == 1,
        )
    }
}

impl Membership<'_> {
    pub fn is_first(&self) -> bool {
        self.twins
            .0
            .lock()
            .get(&self.likeness)
            .and_then(|members| members.first())
            .is_none_or(|(id, _)| *id == self.id)
    }

    pub fn has_cancelled_twin(&self) -> bool {
        self.twins.0.lock().get(&self.likeness).is_some_and(|members| {
            members.iter().any(|(id, cancel)| *id != self.id && cancel.is_cancelled())
        })
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        let mut all = self.twins.0.lock();
        if let Some(members) = all.get_mut(&self.likeness) {
            members.retain(|(id, _)| *id != self.id);
            if members.is_empty() {
                all.remove(&self.likeness);
            }
        }
    }
}
