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
    permits: Arc<Semaphore>,
}

impl Webhook {
    pub fn new(tasks: TaskTracker) -> Self {
        Self { tasks, permits: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }

    pub fn announce(&self, endpoint: &HttpEndpoint, approval: &Approval) {
        let id = approval.id.clone();
        let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else {
            tracing::warn!(approval = id, "the webhook failed: too many are under way");
            return;
        };
        let endpoint = endpoint.clone();
        let body = body_of(approval);
        self.tasks.spawn(async move {
            let posted = timeout(TIMEOUT, toolgate_http::post_json(&endpoint, body)).await;
            drop(permit);
            let problem = match posted {
                Ok(Ok(status)) if status.is_success() => return,
                Ok(Ok(status)) => format!("it answered {status}"),
                Ok(Err(error)) => error.message,
                Err(_) => "it did not answer in time".to_owned(),
            };
            tracing::warn!(approval = id, "the webhook failed: {problem}");
        });
    }
}

/// The call's arguments are left out, as the other end is often a chat room.
fn body_of(Approval { id, ask, expires_at, .. }: &Approval) -> String {
    let body = serde_json::json!({
        "event": "approval_requested",
        "id": id,
        "principal": ask.principal,
        "tool": ask.tool,
        "rules": ask.rules,
        "reason": ask.reason,
        "expires_at": humantime::format_rfc3339_seconds(*expires_at).to_string(),
        // Chat services show this field. It holds nothing that a caller or an upstream chose.
        "text": format!("A call by {} needs approval: {id}", ask.principal),
    });
    body.to_string()
}
