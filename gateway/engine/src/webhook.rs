//! Announces requests for approval. A webhook that is slow or broken never affects a call.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use toolgate_config::HttpEndpoint;
use toolgate_store::Approval;

const MAX_IN_FLIGHT: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Webhook {
    tasks: TaskTracker,
    slots: Arc<Semaphore>,
}

impl Webhook {
    pub fn new(tasks: TaskTracker) -> Self {
        Self { tasks, slots: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }

    /// The arguments are left out: the other end is often a chat room.
    pub fn announce(
        &self,
        endpoint: &HttpEndpoint,
        Approval { id, ask, expires_at, .. }: &Approval,
    ) {
        let body = serde_json::json!({
            "event": "approval_requested", "id": id, "principal": ask.principal, "tool": ask.tool,
            "rules": ask.rules, "reason": ask.reason,
            "expires_at": humantime::format_rfc3339_seconds(*expires_at).to_string(),
            // What chat services show. It holds nothing that a caller or an upstream chose.
            "text": format!("A call by {} needs approval: {id}", ask.principal),
        });
        let (endpoint, approval, slot) =
            (endpoint.clone(), id.clone(), Arc::clone(&self.slots).try_acquire_owned());
        self.tasks.spawn(async move {
            let posting = timeout(TIMEOUT, toolgate_http::post_json(&endpoint, body.to_string()));
            let problem = match slot {
                Err(_) => "too many are under way".to_owned(),
                Ok(_slot) => match posting.await {
                    Ok(Ok(status)) if status.is_success() => return,
                    Ok(Ok(status)) => format!("it answered {status}"),
                    Ok(Err(error)) => error.message,
                    Err(_) => "it did not answer in time".to_owned(),
                },
            };
            tracing::warn!(approval, "the webhook failed: {problem}");
        });
    }
}
