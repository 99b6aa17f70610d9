//! The running calls of this process that another could be a repeat of. The store learns of a
//! cancellation or a claimed key a moment after it happens, and this covers that moment.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The running calls by call hash or idempotency key, each list in order of arrival. Every entry
/// belongs to a running call, which bounds them.
#[derive(Default)]
pub struct InFlight(Mutex<HashMap<String, Vec<Member>>>);

struct Member {
    call_id: String,
    cancel: CancellationToken,
}

/// A call's entry under one hash or key. Dropping it removes the entry.
pub struct Membership<'a> {
    all: &'a InFlight,
    key: String,
    call_id: String,
}

impl InFlight {
    pub fn join(&self, key: &str, call_id: &str, cancel: &CancellationToken) -> Membership<'_> {
        let member = Member { call_id: call_id.to_owned(), cancel: cancel.clone() };
        self.0.lock().entry(key.to_owned()).or_default().push(member);
        Membership { all: self, key: key.to_owned(), call_id: call_id.to_owned() }
    }
}

impl Membership<'_> {
    /// Whether no call that came earlier is still running.
    pub fn is_first(&self) -> bool {
        let all = self.all.0.lock();
        let first = all.get(&self.key).and_then(|members| members.first());
        first.is_none_or(|member| member.call_id == self.call_id)
    }

    pub fn has_cancelled_other(&self) -> bool {
        let all = self.all.0.lock();
        let mut members = all.get(&self.key).into_iter().flatten();
        members.any(|member| member.call_id != self.call_id && member.cancel.is_cancelled())
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        if let Some(members) = all.get_mut(&self.key) {
            members.retain(|member| member.call_id != self.call_id);
            if members.is_empty() {
                all.remove(&self.key);
            }
        }
    }
}
