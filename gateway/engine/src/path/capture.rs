//! What the ledger and the log may keep of a call's data.

use toolgate_config::Capture;
use toolgate_output::Redactor;
use toolgate_policy::Shaping;
use toolgate_store::Call as Entry;

use super::{Call, crunch};

pub(super) fn level(call: &Call<'_>) -> Capture {
    call.tool
        .as_ref()
        .and_then(|tool| tool.capture)
        .unwrap_or_else(|| call.engine.snapshot().config.gateway.capture)
}

/// An error can quote the arguments as well as a result, so the rules for both apply.
pub(super) fn redact_words(call: &Call<'_>, words: &str) -> String {
    let words = call.engine.secrets.redact(words).into_owned();
    [&call.shaping.results, &call.shaping.arguments]
        .into_iter()
        .fold(words, |words, rules| Redactor::new(rules).text(&words).unwrap_or(words))
}

/// Also for a call that was refused before its arguments were redacted for sending.
pub(super) fn scrub(entry: &mut Entry, level: Capture, shaping: &Shaping) {
    let detail = &mut entry.detail;
    if level == Capture::None {
        entry.arguments = None;
        detail.compensation.iter_mut().for_each(|compensation| compensation.arguments = None);
        detail
            .attempts
            .iter_mut()
            .filter(|attempt| attempt.outcome != "not_sent" || attempt.tool.is_some())
            .for_each(|attempt| attempt.error = None);
        detail.message.take_if(|_| {
            matches!(detail.stage.as_deref(), Some("validate" | "dispatch" | "shape"))
        });
    } else if !shaping.arguments.is_empty() && entry.code.as_deref() == Some("args_invalid") {
        // In arguments of another shape than the schema's, a path may miss, and the error may quote what it missed.
        (entry.arguments, detail.message) = (None, None);
    } else if let Some(json) = entry.arguments.as_mut().filter(|_| !shaping.arguments.is_empty())
        && let Some(redacted) = crunch(json.len(), || Redactor::new(&shaping.arguments).json(json))
    {
        *json = redacted;
    }
}
