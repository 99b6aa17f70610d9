//! The requests that a child has yet to answer. The engine's cap on calls in flight bounds them.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolgate_adapter::{Outcome, Progress};

/// `None` once the child is gone.
pub struct Calls(Mutex<Option<HashMap<u64, Waiting>>>);

struct Waiting {
    outcome: oneshot::Sender<Outcome>,
    progress: Option<Progress>,
}

impl Calls {
    pub fn new() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }

    /// The receiver fails if the child goes before it answers.
    pub fn expect(
        &self,
        id: u64,
        progress: Option<Progress>,
    ) -> Option<oneshot::Receiver<Outcome>> {
        let (outcome, receiver) = oneshot::channel();
        self.0.lock().as_mut()?.insert(id, Waiting { outcome, progress });
        Some(receiver)
    }

    pub fn finish(&self, id: u64, outcome: Outcome) {
        if let Some(waiting) = self.remove(id) {
            let _ = waiting.outcome.send(outcome);
        }
    }

    pub fn report_progress(&self, id: u64, params: &str) {
        let progress = self.0.lock().as_ref().and_then(|calls| calls.get(&id)?.progress.clone());
        if let Some(progress) = progress {
            progress(params);
        }
    }

    /// Says whether the request was still unanswered.
    pub fn forget(&self, id: u64) -> bool {
        self.remove(id).is_some()
    }

    pub fn close(&self) {
        self.0.lock().take();
    }

    fn remove(&self, id: u64) -> Option<Waiting> {
        self.0.lock().as_mut()?.remove(&id)
    }
}
