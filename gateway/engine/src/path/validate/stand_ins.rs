//! Keeps the gateway's stand-ins from coming back as a user's data. Nothing is ever put back in
//! their place: that would hand a secret to whichever tool a model chose.

use toolgate_core::cpu_bound;
use toolgate_policy::{ClientTool, Effect, only_looks};
use toolgate_wire::stand_in;

use super::invalid;
use crate::call::{Call, Failure};
use crate::path::resolve::Resolved;

const ADVICE: &str = "The arguments hold a mark that toolgate put in place of redacted or omitted \
    text. Writing it would destroy the real text. Make a narrower edit that leaves those places \
    alone, such as replacing only the lines that change.";

/// Refuses a call that can change something, if `json`, a part of it, holds a stand-in.
pub fn refuse(call: &Call<'_>, resolved: &Resolved, json: Option<&str>) -> Result<(), Failure> {
    let was_checked = call.fallback.as_ref().is_some_and(|terms| terms.is_free_of_stand_ins);
    let tool = resolved.tool();
    // A to-do list or a subagent's prompt may well speak of what was redacted.
    let saves_nothing = tool.client_tool().is_some_and(|kind| !kind.can_save_text());
    if tool.behaviour.effect == Effect::Read || saves_nothing || was_checked {
        return Ok(());
    }
    let is_shell = tool.client_tool() == Some(ClientTool::Shell);
    // An agent may well search its files for a stand-in.
    let would_save = |json| stand_in::is_in(json) && !(is_shell && only_looks(json));
    if json.is_some_and(|json| cpu_bound(json.len(), || would_save(json))) {
        return Err(invalid(ADVICE));
    }
    Ok(())
}
