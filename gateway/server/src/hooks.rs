//! Answers a client's hook event, whichever way it came.

use std::path::PathBuf;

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
    complete(&mut event.folders, home, project, hop.address.is_none());
    let has_session_ended = matches!(event.kind, EventKind::SessionEnded);
    let answer = match engine.hook(&HookRequest { principal, event, hop, cancel }).await {
        Ok(verdict) => cpu_bound(text.len(), || client.answer(&text, &verdict)),
        Err(cause) => failure(format!("the event cannot be recorded: {cause}")),
    };
    Answered { answer, has_session_ended }
}

/// An agent that works outside the project that it was started in has been given that folder too,
/// so its project is then the checkout that it is in.
fn complete(
    folders: &mut Folders,
    home: Option<PathBuf>,
    project: Option<PathBuf>,
    is_local: bool,
) {
    let Folders { cwd, project: named, home: own_home } = folders;
    if let Some(home) = home.filter(|home| home.is_absolute()) {
        *own_home = Some(home);
    }
    let holds_cwd =
        |top: &PathBuf| top.is_absolute() && cwd.as_ref().is_none_or(|cwd| cwd.starts_with(top));
    let checkout = || {
        let mut parents = cwd.as_ref().filter(|_| is_local)?.ancestors();
        let top = cpu_heavy(|| parents.find(|top| top.join(".git").exists()))?;
        // Some people keep their home folder in git.
        Some(top.to_owned()).filter(|top| own_home.as_ref() != Some(top))
    };
    let given = project.into_iter().chain(named.take()).find(holds_cwd);
    *named = given.or_else(checkout).or_else(|| cwd.clone());
}
