//! Answers a client's hook event, whichever way it came.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;
use toolgate_core::{Identity, cpu_bound, cpu_heavy};
use toolgate_engine::{Engine, HookRequest};
use toolgate_hooks::{Answer, EventKind, Folders, HookClient};
use toolgate_wire::trace::Hop;

/// Over HTTP, these may say where the client's user and project are.
pub const HOME_HEADER: &str = "toolgate-home";
pub const PROJECT_HEADER: &str = "toolgate-project";

/// An event as its client wrote it, with what the front knows besides.
pub struct HookEvent {
    pub client: HookClient,
    pub text: String,
    pub principal: Identity,
    /// From the hook's environment, which knows better than the event.
    pub home: Option<PathBuf>,
    pub project: Option<PathBuf>,
    pub hop: Hop,
    pub cancel: CancellationToken,
}

pub struct Answered {
    pub answer: Answer,
    pub has_session_ended: bool,
}

/// Run the future to its end, or a call may go unrecorded.
pub async fn answer(engine: &Engine, given: HookEvent) -> Answered {
    let HookEvent { client, text, principal, home, project, hop, cancel } = given;
    let failure = |problem: String| client.failure(&text, &problem);
    let mut event = match cpu_bound(text.len(), || client.read(&text)) {
        Ok(event) => event,
        Err(error) => {
            return Answered { answer: failure(error.to_string()), has_session_ended: false };
        }
    };
    let folders = &mut event.folders;
    let absolute = |folder: Option<PathBuf>| folder.filter(|folder| folder.is_absolute());
    folders.home = absolute(home).or(folders.home.take());
    folders.project = absolute(project).or(folders.project.take());
    if folders.project.is_none() {
        folders.project = cpu_heavy(|| find_project(folders, hop.address.is_none()));
    }
    let has_session_ended = matches!(event.kind, EventKind::SessionEnded);
    let answer = match engine.hook(&HookRequest { principal, event, hop, cancel }).await {
        Ok(verdict) => cpu_bound(text.len(), || client.answer(&text, &verdict)),
        Err(cause) => failure(format!("the event cannot be recorded: {cause}")),
    };
    Answered { answer, has_session_ended }
}

/// Where nothing names the project, it is the checkout that the agent is in, or else its folder.
/// Blocks.
fn find_project(folders: &Folders, is_local: bool) -> Option<PathBuf> {
    let cwd = folders.cwd.as_ref()?;
    // Some people keep their home folder in git.
    let is_checkout =
        |top: &&Path| is_local && folders.home.as_deref() != Some(top) && top.join(".git").exists();
    Some(cwd.ancestors().find(is_checkout).unwrap_or(cwd).to_owned())
}
