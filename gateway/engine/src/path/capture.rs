//! What the ledger and the log may keep of a call's data.

use std::sync::Arc;

use toolgate_config::{Capture, Config, SEPARATOR};
use toolgate_core::{CallRecord as Entry, cpu_bound};
use toolgate_output::{Redactor, scrub_json, scrub_text};
use toolgate_policy::Shaping;

use super::Call;
use crate::failure::{Code, Stage};

/// The lower of what was configured when the call began and what is configured now. A reload must
/// not store what a caller sent while nothing was to be kept.
pub(super) fn level(call: &Call<'_>) -> Capture {
    // A tool that is withheld has its settings all the same.
    let name = call.tool.as_ref().map_or(&call.entry.tool, |tool| &tool.canonical_name);
    let configured = |config: &Config| {
        let own = name
            .split_once(SEPARATOR)
            .and_then(|(namespace, tool)| config.namespace(namespace)?.settings_for(tool).capture);
        own.unwrap_or(config.gateway.capture)
    };
    let latest = &call.engine.snapshot().config;
    let mut level = configured(latest).min(call.max_capture);
    if !Arc::ptr_eq(latest, &call.first_config) {
        level = level.min(configured(&call.first_config));
    }
    level
}

/// `json` as it may be kept.
pub(super) fn scrubbed_json(json: String) -> String {
    cpu_bound(json.len(), || scrub_json(&json)).unwrap_or(json)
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
    apply_level_and_rules(entry, level, shaping);
    let detail = &mut entry.detail;
    entry.arguments = entry.arguments.take().map(scrubbed_json);
    if let Some(compensation) = &mut detail.compensation {
        compensation.arguments = compensation.arguments.take().map(scrubbed_json);
    }
    let errors = detail.attempts.iter_mut().filter_map(|attempt| attempt.error.as_mut());
    for words in errors.chain(&mut detail.message) {
        if let Some(scrubbed) = scrub_text(words) {
            *words = scrubbed;
        }
    }
}

fn apply_level_and_rules(entry: &mut Entry, level: Capture, shaping: &Shaping) {
    let detail = &mut entry.detail;
    if level == Capture::None {
        entry.arguments = None;
        detail.compensation.iter_mut().for_each(|compensation| compensation.arguments = None);
        detail
            .attempts
            .iter_mut()
            .filter(|attempt| {
                attempt.outcome != toolgate_core::AttemptOutcome::NotSent || attempt.tool.is_some()
            })
            .for_each(|attempt| attempt.error = None);
        detail.message.take_if(|_| {
            matches!(detail.stage, Some(Stage::Validate | Stage::Dispatch | Stage::Shape))
        });
    } else if !shaping.arguments.is_empty() && entry.code == Some(Code::ArgsInvalid) {
        // In arguments of another shape than the schema's, a path may miss, and the error may quote what it missed.
        (entry.arguments, detail.message) = (None, None);
    } else if let Some(json) = entry.arguments.as_mut().filter(|_| !shaping.arguments.is_empty())
        && let Some(redacted) =
            cpu_bound(json.len(), || Redactor::new(&shaping.arguments).json(json))
    {
        *json = redacted;
    }
}
