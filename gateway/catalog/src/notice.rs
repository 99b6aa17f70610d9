//! What a client is told when tools are withheld, a server is down, or one needs an account.
//!
//! A notice is listed as a tool, since the list of tools is all that every client reads, and its
//! name says what is wrong, since some clients show a model only names. It is made of the gateway's
//! own words, the operator's names and pinned names. No word of it comes from a live definition.

use std::path::Path;

use toolgate_config::{Config, Namespace};
use toolgate_policy::{ToolPolicy, Trust};
use toolgate_wire::text::printable;

use crate::{
    Builtin, Definition, Drift, Item, Listing, WithheldReason, bare_name, describe, listed_name,
    methods,
};

/// The most names that one sentence lists.
const MAX_NAMES: usize = 20;
/// An agent with a shell must not take a notice for leave to approve.
const FOR_THE_USER: &str = "The decision is theirs, so do not approve anything yourself.";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    /// The gateway's own tool that carries it.
    pub tool: Builtin,
    pub text: String,
}

/// A withheld item that the callers who could have used it are told of.
#[derive(Debug)]
pub struct Missing {
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    /// The rules that would apply to it.
    pub policy: ToolPolicy,
    pub is_tool: bool,
    cause: Cause,
    /// Its name with and without the prefix. `None` if that is not pinned.
    names: Option<[String; 2]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    Changed,
    Unreviewed,
    Unusable,
}

/// How a caller's user can act on a notice.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// They are on the gateway's machine, and this is its main file.
    Local(&'a Path),
    /// They have to ask an operator, and are told no paths.
    Remote,
}

impl Missing {
    /// `None` for what a client would not have had in any case. `pinned` is the item's pin.
    pub(crate) fn of(
        config: &Config,
        index: usize,
        item: &Item,
        reason: &WithheldReason,
        pinned: Option<&Definition>,
        listing: Option<&Listing>,
    ) -> Option<Self> {
        let namespace = config.namespaces.get(index)?;
        let cause = match reason {
            WithheldReason::Drift(Drift::Removed, _) => return None,
            WithheldReason::Drift(Drift::New, _) => Cause::Unreviewed,
            WithheldReason::Drift(..) => Cause::Changed,
            // Few OpenAPI descriptions convert whole.
            WithheldReason::Unusable(_) if namespace.has_bindings && pinned.is_none() => {
                return None;
            }
            WithheldReason::Unusable(_) => Cause::Unusable,
        };
        let facts = match item {
            Item::Tool(name) if namespace.hides(name) => return None,
            Item::Tool(name) => {
                describe(namespace, name, pinned.or_else(|| listing?.items.get(item))).0
            }
            Item::Prompt(name) => methods::facts(namespace, &format!("{}{name}", methods::PROMPTS)),
            Item::Instructions if namespace.trust == Trust::Untrusted => return None,
            Item::Instructions => methods::facts(namespace, ""),
        };
        Some(Self {
            namespace: index,
            policy: ToolPolicy::new(&config.policies.policy, facts),
            is_tool: item.as_tool().is_some(),
            cause,
            names: pinned.map(|_| names(namespace, item)),
        })
    }
}

fn names(namespace: &Namespace, item: &Item) -> [String; 2] {
    match item {
        Item::Tool(name) => [item.name(namespace), bare_name(namespace.shown_name(name))],
        Item::Prompt(name) => [&*namespace.prefix, ""]
            .map(|prefix| format!("the prompt {}", listed_name(prefix, name))),
        Item::Instructions => {
            [format!("the instructions of {}", namespace.name), "its instructions".to_owned()]
        }
    }
}

impl Notice {
    /// `None` if nothing is `missing`. With `is_bare`, one namespace is served under bare names.
    pub fn of_withheld(
        config: &Config,
        missing: &[&Missing],
        is_bare: bool,
        audience: Audience<'_>,
    ) -> Option<Self> {
        let mut servers = Vec::from_iter(missing.iter().map(|item| item.namespace));
        servers.sort_unstable();
        servers.dedup();
        let servers = servers.iter().filter_map(|index| config.namespaces.get(*index));
        let servers = some_of(servers.map(|namespace| namespace.name.as_str()), 0)?;

        let mut text = format!("toolgate is withholding part of what {servers} offers.");
        for (cause, label) in [
            (Cause::Changed, "Changed since the last review"),
            (Cause::Unreviewed, "Not reviewed yet"),
            (Cause::Unusable, "Cannot be served as defined"),
        ] {
            let own = missing.iter().filter(|item| item.cause == cause);
            let named = own.clone().filter_map(|item| item.names.as_ref());
            let named = named.map(|[full, bare]| if is_bare { bare } else { full }.as_str());
            let unnamed = own.filter(|item| item.names.is_none()).count();
            if let Some(list) = some_of(named, unnamed) {
                text.push_str(&format!(" {label}: {list}."));
            }
        }
        let has_drift = missing.iter().any(|item| item.cause != Cause::Unusable);
        let advice = if has_drift {
            let command = audience.command("lock diff");
            format!("{command} shows what is waiting, and how to accept it. {FOR_THE_USER}")
        } else {
            format!("{} says why.", audience.command("tools"))
        };
        Some(Self { tool: Builtin::Withheld, text: format!("{text} Tell the user that {advice}") })
    }

    /// `None` if there are no `servers`.
    pub fn of_down<'a>(
        servers: impl Iterator<Item = &'a str>,
        audience: Audience<'_>,
    ) -> Option<Self> {
        let text = format!(
            "toolgate cannot start or reach {}, whose tools are missing or may fail. \
             Tell the user that {} shows the cause while this gateway runs, and {} at any time.",
            some_of(servers, 0)?,
            audience.command("status"),
            audience.command("doctor")
        );
        Some(Self { tool: Builtin::Down, text })
    }

    /// Each of the `servers` comes with what its user must do. `None` if there are none.
    pub fn of_accounts<'a>(servers: impl Iterator<Item = (&'a str, String)>) -> Option<Self> {
        let sentences = servers.take(MAX_NAMES).map(|(name, instruction)| {
            format!(
                "The tools of {name} are listed once the user has connected an account there. \
                 Tell them to {instruction}."
            )
        });
        let text = Vec::from_iter(sentences).join(" ");
        (!text.is_empty()).then_some(Self { tool: Builtin::Connect, text })
    }

    /// The definition of its tool, as JSON text.
    pub fn definition(&self) -> String {
        self.tool.definition_with(&self.text)
    }
}

impl Audience<'_> {
    fn command(self, command: &str) -> String {
        let Self::Local(file) = self else {
            return format!("`toolgate {command}`, run by the gateway's operator,");
        };
        let file = printable(&file.to_string_lossy()).replace('\'', r"'\''");
        format!("`toolgate {command} -c '{file}'`")
    }
}

/// The first few `names`, and the number of the others and of the `unnamed`. `None` if that is all
/// nothing.
fn some_of<'a>(mut names: impl Iterator<Item = &'a str>, unnamed: usize) -> Option<String> {
    let shown = Vec::from_iter(names.by_ref().take(MAX_NAMES)).join(", ");
    match (shown.as_str(), names.count() + unnamed) {
        ("", 0) => None,
        ("", 1) => Some("1 definition".to_owned()),
        ("", count) => Some(format!("{count} definitions")),
        (_, 0) => Some(shown),
        (_, more) => Some(format!("{shown} and {more} more")),
    }
}
