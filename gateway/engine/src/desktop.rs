//! Tells the person at this machine that a call waits for them, when their client cannot.
//!
//! The model sees nothing of a notification, so it can name the command that answers. A desktop
//! that is slow or absent never affects a call.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::Command;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use toolgate_store::ApprovalRequest;
use toolgate_wire::text::printable;

use crate::call::sentence;

const TITLE: &str = "toolgate: a call needs your approval";
/// Parallel calls make one notification, as its command shows them all.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Desktop {
    tasks: TaskTracker,
    last_shown: Mutex<Option<Instant>>,
}

impl Desktop {
    pub fn new(tasks: TaskTracker) -> Self {
        Self { tasks, last_shown: Mutex::default() }
    }

    /// `folder` holds the configuration.
    pub fn announce(&self, request: &ApprovalRequest, folder: &Path) {
        {
            let mut last_shown = self.last_shown.lock();
            if last_shown.is_some_and(|last| last.elapsed() < MIN_INTERVAL) {
                return;
            }
            *last_shown = Some(Instant::now());
        }
        let body = format!(
            "Run `toolgate approvals answer` in {}. {}: {}",
            folder.display(),
            request.tool,
            sentence(&request.reason)
        );
        let mut command = notifier(&printable(&body));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        self.tasks.spawn(async move {
            let problem = match timeout(TIMEOUT, command.status()).await {
                Ok(Ok(status)) if status.success() => return,
                Ok(Ok(status)) => status.to_string(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it did not end in time".to_owned(),
            };
            let program = command.as_std().get_program().display();
            tracing::warn!("no desktop notification was shown: {program}: {problem}");
        });
    }
}

/// The text is always an argument of its own, and never a part of a script.
fn notifier(body: &str) -> Command {
    if cfg!(target_os = "macos") {
        let show = "display notification (item 2 of argv) with title (item 1 of argv)";
        let mut command = Command::new("osascript");
        command.args(["-e", "on run argv", "-e", show, "-e", "end run", TITLE, body]);
        return command;
    }
    // Notification servers read a body as markup, and `notify-send` expands backslashes.
    let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('\\', "\\\\");
    let mut command = Command::new("notify-send");
    command.args(["--app-name=toolgate", "--urgency=critical", "--", TITLE, &body]);
    command
}
