//! What the ledger, the log and the trace may keep of a call's data.

use std::sync::Arc;

use toolgate_config::{Capture, Config};
use toolgate_core::{AttemptOutcome, CallRecord, CheckVerdict, Code, Stage, cpu_bound};
use toolgate_output::{Redactor, scrub_json, scrub_text};
use toolgate_policy::Shaping;

use super::{Call, Draft};

impl Draft {
    /// The lower of what was configured when the call began and what is configured now, whatever
    /// the pass saw. No reload may store what a caller sent while nothing was to be kept.
    pub fn capture_level(&self, call: &Call<'_>) -> Capture {
        let latest = &call.engine.snapshot().config;
        let level = self.configured_capture(latest).min(self.max_capture);
        if Arc::ptr_eq(latest, &self.first_config) {
            return level;
        }
        level.min(self.configured_capture(&self.first_config))
    }

    fn configured_capture(&self, config: &Config) -> Capture {
        // A tool that is withheld has its settings all the same.
        let name = self.tool.as_ref().map_or(&self.entry.tool, |tool| &tool.canonical_name);
        config.capture_for(name)
    }

    /// Redacts an error's words. They can quote the arguments as well as a result, so the rules
    /// for both apply.
    pub fn redact_words(&self, call: &Call<'_>, words: &str) -> String {
        let mut words = call.secrets().redact(words).into_owned();
        for rules in [&self.shaping.results, &self.shaping.arguments] {
            words = Redactor::new(rules).text(&words).unwrap_or(words);
        }
        words
    }

    /// Takes out of this draft's own entry all that may not be kept at `level`.
    pub fn scrub(&mut self, level: Capture) {
        scrub(&mut self.entry, level, &self.shaping);
    }

    /// A copy of the entry with only what may be kept at `level`.
    pub fn scrubbed(&self, mut copy: CallRecord, level: Capture) -> CallRecord {
        scrub(&mut copy, level, &self.shaping);
        copy
    }
}

/// `json` without anything that looks like a credential.
pub fn scrubbed_json(json: String) -> String {
    cpu_bound(json.len(), || scrub_json(&json)).unwrap_or(json)
}

fn scrub(entry: &mut CallRecord, level: Capture, shaping: &Shaping) {
    if level == Capture::None {
        remove_data(entry);
    } else {
        apply_argument_rules(entry, shaping);
    }
    entry.arguments = entry.arguments.take().map(scrubbed_json);
    let detail = &mut entry.detail;
    if let Some(compensation) = &mut detail.compensation {
        compensation.arguments = compensation.arguments.take().map(scrubbed_json);
    }
    let errors = detail.attempts.iter_mut().filter_map(|attempt| attempt.error.as_mut());
    for words in errors.chain(&mut detail.message).chain(&mut detail.repairs) {
        if let Some(scrubbed) = scrub_text(words) {
            *words = scrubbed;
        }
    }
}

/// Removes the arguments, and all words that could quote them or a result.
fn remove_data(entry: &mut CallRecord) {
    entry.arguments = None;
    let detail = &mut entry.detail;
    // A cost is often an argument's own value.
    detail.costs.clear();
    if let Some(compensation) = &mut detail.compensation {
        compensation.arguments = None;
    }
    // A repair names its field, and the keys of a map are data too.
    for repair in &mut detail.repairs {
        if let (Some((before, _)), Some((_, after))) =
            (repair.split_once('`'), repair.rsplit_once('`'))
        {
            *repair = format!("{before}`…`{after}");
        }
    }
    for attempt in &mut detail.attempts {
        let has_only_our_words =
            attempt.outcome == AttemptOutcome::NotSent && attempt.tool.is_none();
        if !has_only_our_words {
            attempt.error = None;
        }
    }
    // A check's words may quote what it was shown, and the call's reason and message quote them.
    for check in &mut detail.checks {
        if check.verdict != CheckVerdict::Failed && check.reason.take().is_some() {
            detail.reason = None;
            detail.message = None;
        }
    }
    if matches!(detail.stage, Some(Stage::Validate | Stage::Dispatch | Stage::Shape)) {
        detail.message = None;
    }
}

/// For a call that was refused before its arguments were redacted for sending.
fn apply_argument_rules(entry: &mut CallRecord, shaping: &Shaping) {
    if shaping.arguments.is_empty() {
        return;
    }
    if entry.code == Some(Code::ArgsInvalid) {
        // In arguments of another shape than the schema's a path may miss, and the error may
        // quote what it missed.
        entry.arguments = None;
        entry.detail.message = None;
    } else if let Some(json) = &mut entry.arguments
        && let Some(redacted) =
            cpu_bound(json.len(), || Redactor::new(&shaping.arguments).json(json))
    {
        *json = redacted;
    }
}
