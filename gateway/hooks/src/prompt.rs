//! Tells the user's own words from what else a client sends as a prompt.
//!
//! A prompt vouches for what it names, so a background task's output or another agent's message
//! must not pass for one. Clients wrap those in tags. Mistaking the user's words for such a message
//! costs at most a question.

use crate::EventKind;

/// Wherever one of these stands, the whole prompt is a program's: what it wraps can forge its end.
const PROGRAM_TAGS: [&str; 7] = [
    "<task-notification",
    "<teammate-message",
    "<cross-session-message",
    "<channel source=",
    "<system-reminder",
    "<subagent_notification",
    "<hook_prompt",
];

/// What begins a reminder of Cline's, or one of Gemini CLI's.
const PROGRAM_PREFIXES: [&str; 3] = ["[SYSTEM", "[System", "System: "];

/// Tags in which an editor puts what the user has selected or pasted.
const USER_TAG_PREFIXES: [&str; 2] = ["ide_", "pasted"];

/// After one of these, a client has added the files that the prompt mentions.
const ATTACHMENTS: [&str; 4] =
    ["--- Content from referenced files ---", "<file_content ", "<url_content ", "<hook_context>"];

pub fn kind_of(prompt: Option<&str>) -> EventKind {
    let prompt = prompt.unwrap_or_default();
    let cut = |text, mark| str::split_once(text, mark).map_or(text, |(before, _)| before);
    let words = ATTACHMENTS.into_iter().fold(prompt, cut).trim();
    let is_programs = PROGRAM_TAGS.iter().any(|tag| words.contains(tag))
        || PROGRAM_PREFIXES.iter().any(|prefix| words.starts_with(prefix))
        || begins_with_program_tag(words);
    if is_programs || words.is_empty() {
        return EventKind::Other;
    }
    EventKind::Prompt(words.to_owned())
}

/// Clients keep adding tags, so any counts that is not known to be the user's.
fn begins_with_program_tag(words: &str) -> bool {
    let after_label = words.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let start = after_label.map_or(words, |(_, rest)| rest.trim_start());
    let Some(tag) = start.strip_prefix('<') else { return false };
    let name = tag.split(['>', ' ', '\n']).next().unwrap_or_default();
    let is_name = name.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte));
    is_name && !name.is_empty() && !USER_TAG_PREFIXES.iter().any(|own| name.starts_with(own))
}
