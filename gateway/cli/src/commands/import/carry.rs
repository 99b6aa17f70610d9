//! Carries a client's rules for a server's tools into the deployment, and checks that they are
//! there.
//!
//! Denied tools go into the namespace's `exclude`, so that the server and its denials are written
//! in one step. Tools that need approval get a label, and one rule asks for all that have it. A
//! rule that named the tools would fail `check` for each client's pattern that matches nothing.

use std::collections::BTreeSet;
use std::fs;

use toolgate_config::{Config, Namespace, read_text};
use toolgate_policy::{Action, Trust};
use toolgate_wire::json::quote;

use crate::clients::{
    ClientSettings, EntryScope, Exclusion, Restrictions, ServerEntry, ToolPattern,
};
use crate::drafting::{toml_array, write};
use crate::error::Error;

/// The label, and the id of its rule.
const ASK_LABEL: &str = "client-asks";
const ASK_FILE: &str = "policies/client-asks.toml";
const ASK_POLICY: &str = concat!(
    "# Written by `toolgate import`, which gives this label to the tools that a client always ",
    r#"asked about.

[[rule]]
id       = "client-asks"
labels   = ["client-asks"]
action   = "ask"
reason   = "The client's settings asked for approval of this tool."
approver = "user"
"#
);

/// Stands above the `exclude` that `import` writes.
pub const DENIED_HEADING: &str = "# The tools that the client denied.";

/// A restriction of the client's that a namespace lacks.
#[derive(Debug, thiserror::Error)]
pub enum RestrictionGap {
    #[error(transparent)]
    Excluded(Exclusion),
    #[error("the client denies its tool `{0}`, which the namespace does not `exclude`")]
    Denied(String),
    #[error("the client offers only some of its tools, and the namespace's `include` has more")]
    Unlisted,
    #[error("the client always asks about its tool `{0}`, and the rule `{ASK_LABEL}` does not")]
    Asked(String),
}

impl RestrictionGap {
    /// Whether this is no gap while the server's entry, of this `scope`, keeps its name. The client
    /// then still asks, and still denies a tool in just those projects where it did.
    pub fn is_left_to_client(&self, scope: EntryScope) -> bool {
        match self {
            Self::Asked(_) => true,
            Self::Denied(_) => scope == EntryScope::User,
            Self::Excluded(_) | Self::Unlisted => false,
        }
    }
}

fn globs(patterns: &BTreeSet<ToolPattern>) -> Vec<String> {
    let globs = BTreeSet::from_iter(patterns.iter().map(|pattern| pattern.glob.clone()));
    globs.into_iter().collect()
}

/// The keys for the top of a namespace's file.
pub fn filters(restrictions: &Restrictions) -> String {
    let mut text = String::new();
    if !restrictions.only.is_empty() {
        text += "# The only tools that the client offered.\n";
        text += &format!("include = {}\n", toml_array(&globs(&restrictions.only)));
    }
    if !restrictions.denied.is_empty() {
        text += &exclusion(&restrictions.denied);
    }
    text
}

fn exclusion(denied: &BTreeSet<ToolPattern>) -> String {
    format!("{DENIED_HEADING}\nexclude = {}\n", toml_array(&globs(denied)))
}

/// The tables for the end of a namespace's file.
pub fn labels(restrictions: &Restrictions) -> String {
    globs(&restrictions.asked).iter().map(|glob| label_table(glob)).collect()
}

fn label_table(glob: &str) -> String {
    format!("\n[tools.{}]\nlabels = [\"{ASK_LABEL}\"]\n", quote(glob))
}

/// What `import` tells the user about the restrictions.
pub fn notes(restrictions: &Restrictions) -> Vec<String> {
    let mut notes = Vec::new();
    for (lead, patterns) in [
        ("as in the client, its only tools are", &restrictions.only),
        ("as in the client, these tools are denied:", &restrictions.denied),
        ("as in the client, these tools always ask:", &restrictions.asked),
    ] {
        let names = Vec::from_iter(patterns.iter().map(|pattern| pattern.written.as_str()));
        if !names.is_empty() {
            notes.push(format!("{lead} {}", names.join(", ")));
        }
    }
    notes
}

/// Writes the rule that gives the label its meaning, unless the policy has it.
pub fn ensure_ask_rule(config: &Config) -> Result<(), Error> {
    if has_ask_rule(config) {
        return Ok(());
    }
    let file = config.gateway.folder.join(ASK_FILE);
    let not_edited = |cause: String| Error::NotEdited { file: file.clone(), cause };
    // `config` was read before this import wrote the file for an earlier server.
    if fs::read_to_string(&file).is_ok_and(|text| text == ASK_POLICY) {
        return Ok(());
    }
    if file.exists() || config.policies.policy.rules().iter().any(|rule| rule.id == ASK_LABEL) {
        return Err(not_edited(format!(
            "it or the rule `{ASK_LABEL}` exists, and does not ask; rename or remove that"
        )));
    }
    fs::create_dir_all(config.gateway.folder.join("policies"))
        .and_then(|()| write(&file, ASK_POLICY, false))
        .map_err(|error| not_edited(error.to_string()))
}

/// Takes out of a namespace what the client does itself for an entry that keeps its name. Otherwise
/// a person would be asked twice about the `asked` tools, and tools that are `denied` in one
/// project would be missing in all.
pub fn leave_to_client(
    config: &Config,
    namespace: &str,
    asked: &BTreeSet<ToolPattern>,
    denied: &BTreeSet<ToolPattern>,
) -> Result<(), Error> {
    let file = config.gateway.namespace_file(namespace);
    let not_edited =
        |cause: std::io::Error| Error::NotEdited { file: file.clone(), cause: cause.to_string() };
    let before = read_text(&file).map_err(not_edited)?;
    let mut text = before.replace(&exclusion(denied), "");
    // A table that has been added to since is the operator's, and stays.
    for table in globs(asked).iter().map(|glob| label_table(glob)) {
        if let Some((start, rest)) = text.split_once(&table)
            && (rest.trim().is_empty() || rest.trim_start().starts_with('['))
        {
            text = format!("{start}{rest}");
        }
    }
    if text != before {
        write(&file, &text, false).map_err(not_edited)?;
    }
    Ok(())
}

fn has_ask_rule(config: &Config) -> bool {
    let mut rules = config.policies.policy.rules().iter();
    rules.any(|rule| rule.id == ASK_LABEL && rule.action != Action::Allow && !rule.is_audit)
}

/// The first of `restrictions` that serving `namespace` would lift.
pub fn find_gap(
    config: &Config,
    namespace: &Namespace,
    restrictions: &Restrictions,
) -> Option<RestrictionGap> {
    if namespace.trust == Trust::Blocked {
        return None;
    }
    if let Some(exclusion) = &restrictions.exclusion {
        return Some(RestrictionGap::Excluded(exclusion.clone()));
    }
    if restrictions.is_sandboxed && namespace.sandbox.is_none() {
        return Some(RestrictionGap::Excluded(Exclusion::Sandboxed));
    }

    let is_left_out = |tool: &ToolPattern| {
        let is_one_name = !tool.written.contains('*');
        namespace.exclude.iter().any(|own| own.text == tool.glob)
            || (is_one_name && !namespace.includes(&tool.written))
    };
    if let Some(tool) = restrictions.denied.iter().find(|tool| !is_left_out(tool)) {
        return Some(RestrictionGap::Denied(tool.written.clone()));
    }

    let offered = globs(&restrictions.only);
    let includes_no_more = !namespace.include.is_empty()
        && namespace.include.iter().all(|own| offered.contains(&own.text));
    if !offered.is_empty() && !includes_no_more {
        return Some(RestrictionGap::Unlisted);
    }

    let asks = |tool: &ToolPattern| {
        let mut labelled =
            namespace.tools.iter().filter(|own| own.settings.labels.contains(ASK_LABEL));
        has_ask_rule(config) && labelled.any(|own| own.pattern.text == tool.glob)
    };
    let unasked = restrictions.asked.iter().find(|tool| !asks(tool) && !is_left_out(tool));
    unasked.map(|tool| RestrictionGap::Asked(tool.written.clone()))
}

/// Whether some other project restricts one of the user's servers further than this project does.
/// A project whose settings cannot be read may.
pub fn is_stricter_elsewhere(
    entry: &ServerEntry,
    here: &Restrictions,
    other_projects: &[Result<ClientSettings, Error>],
) -> bool {
    other_projects.iter().any(|settings| {
        let Ok(settings) = settings else { return true };
        let there = settings.restrictions(entry);
        (there.exclusion.is_some() && here.exclusion.is_none())
            || !there.denied.is_subset(&here.denied)
            || !there.asked.is_subset(&here.asked)
    })
}
