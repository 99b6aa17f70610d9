//! Keeps the gateway's stand-ins from coming back as a user's data. Nothing is ever put back in
//! their place: that would hand a secret to whichever tool a model chose.

use toolgate_catalog::Tool;
use toolgate_core::cpu_bound;
use toolgate_policy::Effect;
use toolgate_wire::stand_in;

use crate::failure::Failure;
use crate::path::Call;

const ADVICE: &str = "The arguments hold a mark that toolgate put in place of redacted or omitted text. Writing it \
    would destroy the real text. Make a narrower edit that leaves those places alone, such as replacing only the lines that change.";

/// Refuses a call that can change something, if its caller has put a stand-in into it.
pub fn refuse(call: &mut Call<'_>, tool: &Tool) -> Result<(), Failure> {
    if tool.behaviour.effect == Effect::Read || call.is_free_of_stand_ins {
        return Ok(());
    }
    let given = [call.arguments.as_deref(), call.params.input_responses.as_deref()];
    if given.into_iter().flatten().any(|json| cpu_bound(json.len(), || stand_in::is_in(json))) {
        return Err(super::invalid(ADVICE.to_owned()));
    }
    call.is_free_of_stand_ins = true;
    Ok(())
}
