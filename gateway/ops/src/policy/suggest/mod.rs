//! Drafts a least-privilege policy from the ledger.
//!
//! The draft has only `deny` rules, and is added to the policy that is in force. So whatever that
//! asks about or denies stays so, and nothing becomes allowed.
//!
//! A rule for each group would not do. `deny` beats `allow` and one group is enough to match, so a
//! caller in two groups would keep only what both have used. The rules are therefore by tool: each
//! denies some tools to all but those who used them, and a last one denies every other tool.
//!
//! | Module | Job |
//! |---|---|
//! | `usage` | Reads who has called what |
//! | `allowlist` | Decides which group or principal each use counts for |
//! | `rules`, `cases` | Write the rules, and the cases that test them |
//! | `verify` | Tries the finished text as `check`, `policy test` and `policy replay` would |

mod allowlist;
mod cases;
mod rules;
mod usage;
mod verify;

use std::collections::BTreeSet;
use std::time::SystemTime;

use allowlist::Allowlist;
pub use allowlist::{Grantee, Need};
use toolgate_catalog::Lock;
use toolgate_config::{Config, SUGGESTION_HEADING, load_with_suggestion};
use toolgate_core::cpu_heavy;
use toolgate_store::{Store, StoreError};
use toolgate_wire::text::printable;
use usage::Usage;

use super::run_cases;

/// Begins the id of each rule of a draft.
const ID_PREFIX: &str = "least-privilege";
/// The most that a policy file may have.
const MAX_FILE_BYTES: usize = 1 << 20;

pub struct Suggestion {
    /// The policy file.
    pub text: String,
    /// How many calls it was drafted from.
    pub calls: usize,
    /// Each tool that stays open to someone.
    pub needs: Vec<Need>,
    /// The known groups that keep no tool.
    pub idle_groups: BTreeSet<String>,
    /// What the operator should know before using it.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SuggestError {
    #[error(
        "the ledger has no call that policy allowed or asked about{}, so a draft would deny \
         everything; let callers work through the gateway first",
        if *.is_since { " in that time" } else { "" }
    )]
    NoCalls { is_since: bool },
    #[error("the ledger has too many different callers and tools; read less of it with --since")]
    TooVaried,
    #[error(
        "the draft would replace an earlier one that has been edited: {0}. Move such changes to \
         another policy file, or delete the earlier draft"
    )]
    Edited(String),
    #[error("the draft was not written, as it fails its own trial: {0}")]
    Unsound(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Drafts from the calls that began at or after `since`, or from all.
pub async fn suggest(
    config: &Config,
    lock: &Lock,
    store: &Store,
    since: Option<SystemTime>,
) -> Result<Suggestion, SuggestError> {
    let usage = Usage::read(config, lock, store, since).await?;
    if usage.calls == 0 {
        return Err(SuggestError::NoCalls { is_since: since.is_some() });
    }
    let (mut suggestion, drafted) = cpu_heavy(|| draft(config, lock, &usage, since))?;
    let changed = verify::by_replay(config, &drafted, lock, store, since).await?;
    if changed > 0 {
        suggestion.notes.push(format!(
            "The policy has changed since some calls were made, so `policy replay` shows {changed} \
             decided differently. It shows them without the draft too."
        ));
    }
    Ok(suggestion)
}

/// The suggestion, and the configuration that has it. Blocks.
fn draft(
    config: &Config,
    lock: &Lock,
    usage: &Usage,
    since: Option<SystemTime>,
) -> Result<(Suggestion, Config), SuggestError> {
    let without_draft = load(config, SUGGESTION_HEADING)?;
    let allowlist = Allowlist::of(&without_draft, lock, usage);
    let idle_groups = allowlist.idle_groups(usage);
    let heading = heading(usage, &allowlist, &idle_groups, since);
    let mut rules = rules::of(config, lock, &allowlist);
    let mut notes = Vec::new();

    let with_rules = load(config, &format!("{heading}{}", rules::to_toml(&rules)))?;
    let overruled = verify::overruled_allows(&without_draft, &with_rules, lock);
    if !overruled.is_empty() {
        rules.iter_mut().for_each(rules::DraftRule::accept_overruling);
        notes.extend(overruled.iter().map(|id| {
            format!("Nobody has used what the rule `{id}` allows, and the draft overrules it.")
        }));
    }
    let mut text = format!("{heading}{}", rules::to_toml(&rules));
    let uncovered = run_cases(&without_draft, lock).uncovered;
    let subject = cases::Inputs { config, lock, usage, allowlist: &allowlist, rules: &rules };
    text += &subject.passing_cases(&text, &idle_groups, &uncovered)?;

    if text.len() > MAX_FILE_BYTES {
        return Err(SuggestError::TooVaried);
    }
    let drafted = load(config, &text)?;
    verify::widens_nothing(config, &drafted, lock, usage, &allowlist)?;
    let untested = verify::by_check_and_cases(&without_draft, &drafted, lock)?;
    if !untested.is_empty() {
        notes.push(format!(
            "`policy test --strict` needs a case for these rules of yours, and the ledger has \
             none: {}.",
            Vec::from_iter(untested).join(", ")
        ));
    }
    let needs = allowlist.needs();
    Ok((Suggestion { text, calls: usage.calls, needs, idle_groups, notes }, drafted))
}

/// The deployment with `text` as its suggestion. Blocks.
fn load(config: &Config, text: &str) -> Result<Config, SuggestError> {
    let loaded = load_with_suggestion(&config.gateway.file, text);
    let mut errors = loaded.diagnostics.iter();
    match errors.find(|problem| problem.severity == toolgate_config::Severity::Error) {
        Some(error) => Err(SuggestError::Unsound(error.to_string())),
        None => Ok(loaded.config),
    }
}

/// The comment at the top of the file, which sums the draft up by group.
fn heading(
    usage: &Usage,
    allowlist: &Allowlist,
    idle_groups: &BTreeSet<String>,
    since: Option<SystemTime>,
) -> String {
    let since = since.map(|time| format!(" since {}", humantime::format_rfc3339_seconds(time)));
    let since = since.unwrap_or_default();
    let mut lines = vec![
        " Its rules only deny, and belong beside the other files of policies/.".to_owned(),
        " Keep the first line, by which the next draft replaces this one.".to_owned(),
        String::new(),
        format!(" Calls read{since}: {}. Who keeps which tool:", usage.calls),
    ];
    let mut previous = None;
    for need in allowlist.needs() {
        if previous.as_ref() != Some(&need.grantee) {
            lines.extend([String::new(), format!(" {}", need.grantee)]);
        }
        lines.push(match &need.case {
            Some(case) if need.calls == 0 => {
                format!("   {}: never called, but the case \"{case}\" expects it", need.tool)
            }
            _ => format!("   {}: {}", need.tool, need.calls),
        });
        previous = Some(need.grantee);
    }
    if !idle_groups.is_empty() {
        lines.push(String::new());
        lines.extend(idle_groups.iter().map(|group| format!(" group {group}: nothing")));
    }
    let comments = String::from_iter(lines.iter().map(|line| format!("#{}\n", printable(line))));
    format!("{SUGGESTION_HEADING}\n{comments}")
}
