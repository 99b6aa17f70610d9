//! The moment at which a call is given up on, which its progress puts off.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::Progress;

use super::{Route, relay};
use crate::path::limit::{Patience, TimeLimit};

/// One for all of a call's attempts.
pub struct Deadline<'a> {
    pub patience: Patience<'a>,
    began: Instant,
    /// When progress last came. `None` if the upstream is not asked for any.
    last_progress: Option<Arc<Mutex<Instant>>>,
}

/// When a wait ends, and the limit that ends it.
#[derive(Clone, Copy)]
pub struct Expiry<'a> {
    pub at: Instant,
    pub limit: TimeLimit<'a>,
}

impl<'a> Deadline<'a> {
    pub fn start(route: &Route<'a>) -> Self {
        let patience = Patience::of(route.call, route.outbound.resolved());
        let began = Instant::now();
        let has_progress = route.call.progress.is_some() || patience.wants_progress;
        Self { patience, began, last_progress: has_progress.then(|| Arc::new(Mutex::new(began))) }
    }

    /// As it stands now. Progress may yet put it off.
    pub fn expiry(&self) -> Expiry<'a> {
        let silent_since = self.last_progress.as_ref().map_or(self.began, |last| *last.lock());
        let of_whole = Expiry::after(self.began, self.patience.max_timeout);
        Expiry::after(silent_since, self.patience.timeout).or_sooner(Some(of_whole))
    }

    /// What an attempt tells of its progress: this deadline, and the caller if it has asked.
    pub fn listener(&self, route: &Route<'_>) -> Option<Progress> {
        let last_progress = Arc::clone(self.last_progress.as_ref()?);
        let to_caller = relay::progress(route);
        Some(Arc::new(move |params| {
            *last_progress.lock() = Instant::now();
            if let Some(report) = &to_caller {
                report(params);
            }
        }))
    }
}

impl<'a> Expiry<'a> {
    pub fn after(start: Instant, limit: TimeLimit<'a>) -> Self {
        Self { at: start + limit.time, limit }
    }

    pub fn or_sooner(self, other: Option<Self>) -> Self {
        other.filter(|other| other.at < self.at).unwrap_or(self)
    }
}
