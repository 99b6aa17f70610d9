//! Why a name leads to no tool. That is told only to a caller who could have seen the tool.

use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_catalog::{Drift, WithheldReason, describe};
use toolgate_config::{Config, SEPARATOR};
use toolgate_core::{Code, Stage};
use toolgate_policy::ToolPolicy;
use toolgate_wire::Method;

use super::Outage;
use super::lookup::Lookup;
use crate::call::{Call, Draft, Failure, Origin, sentence};
use crate::upstream::{Upstream, may_start};

/// Says nothing of what changed: the model must not read any part of an unpinned definition.
const SCHEMA_CHANGED: &str = "The tool is not as it was when it was last reviewed, so it is \
    withheld until an operator reviews it. Nothing was sent. Tell the user that \
    `toolgate lock diff` shows the change.";
const NOT_REVIEWED: &str = "The tool has not been reviewed, so it is withheld until an operator \
    reviews it. Nothing was sent. Tell the user that `toolgate lock diff` shows it.";
const REMOVED: &str = "The tool's server no longer offers it. Nothing was sent. Tell the user that \
    `toolgate lock diff` shows what the server offers now.";
const UNLISTED: &str = "shows its tools only to someone with an account that works there";
const NEVER_PINNED: &str = "it does not show the gateway its tools, so none is pinned yet. Tell \
    the user that an operator must run `toolgate lock`, which says what that needs";
const IF_IT_LASTS: &str = "If this lasts, tell the user that `toolgate status` shows what is down.";

/// A tool that exists, or may, and is not offered.
struct Absent {
    canonical_name: String,
    failure: Failure,
}

pub fn explain(lookup: &Lookup, call: &Call<'_>, draft: &mut Draft, outages: &[Outage]) -> Failure {
    if call.method != Method::CallTool {
        return unknown("No one namespace has this, or it is withheld.");
    }
    let name = lookup.snapshot.full_name(&call.endpoint, &call.name);
    let absent = concealed(lookup, &name)
        .or_else(|| withheld(lookup, call, draft, &name))
        .or_else(|| never_listed(lookup, call, &name, outages));
    let Some(Absent { canonical_name, failure }) = absent else { return unknown_tool() };
    if let Some(policy) = policy_of(&lookup.pass.config, &canonical_name)
        && let Err(hidden) = lookup.check_reachable(call, draft, &policy, None)
    {
        return hidden;
    }
    failure
}

/// A tool that the operator has kept from clients.
fn concealed(lookup: &Lookup, name: &str) -> Option<Absent> {
    let tool = lookup.pass.catalog.concealed_as(name)?;
    lookup
        .serves(tool.namespace)
        .then(|| Absent { canonical_name: tool.canonical_name.clone(), failure: unknown(tool.why) })
}

/// A tool that has drifted from its pin, or whose definition cannot be used.
fn withheld(lookup: &Lookup, call: &Call<'_>, draft: &mut Draft, name: &str) -> Option<Absent> {
    let catalog = &lookup.pass.catalog;
    let item = match call.origin {
        Origin::Client => catalog.withheld_as(name)?,
        _ => catalog.withheld().iter().find(|item| item.canonical_name == name)?,
    };
    if !item.is_tool || !lookup.serves(item.namespace) {
        return None;
    }
    let failure = match &item.reason {
        WithheldReason::Drift(drift, _) => {
            draft.entry.detail.reason = Some(item.reason.to_string().into());
            let message = match drift {
                Drift::New => NOT_REVIEWED,
                Drift::Removed => REMOVED,
                Drift::Changed(_) | Drift::Damaged => SCHEMA_CHANGED,
            };
            Failure::refused(Stage::Resolve, Code::SchemaChanged, message)
        }
        WithheldReason::Unusable(why) => {
            unknown(format!("The tool is withheld: {}", sentence(why)))
        }
    };
    Some(Absent { canonical_name: item.canonical_name.clone(), failure })
}

/// An upstream that is down and has never been listed may have any tool.
fn never_listed(
    lookup: &Lookup,
    call: &Call<'_>,
    name: &str,
    outages: &[Outage],
) -> Option<Absent> {
    outages.iter().find_map(|outage| {
        let namespace = lookup.pass.config.namespaces.get(outage.namespace)?;
        let upstream = lookup.snapshot.upstreams.get(outage.namespace)?;
        let has_prefix = !namespace.prefix.is_empty();
        if lookup.pass.catalog.is_pinned(&namespace.name) || !(has_prefix || may_start(namespace)) {
            return None;
        }
        let tool = match name.split_once(SEPARATOR) {
            Some((_prefix, tool)) if has_prefix => tool,
            _ => name,
        };
        let name = &namespace.name;
        let takes_pins = lookup.snapshot.takes_pins_from(upstream, &call.identity);
        let failure = if takes_pins && namespace.takes_own_accounts() {
            call.engine.account_required(Stage::Resolve, &call.identity, name, UNLISTED)
        } else if !takes_pins && lookup.snapshot.is_unlisted(upstream) {
            unavailable(
                Stage::Resolve,
                upstream,
                &UpstreamError::new(ErrorKind::Rejected, NEVER_PINNED),
            )
        } else {
            unavailable(Stage::Resolve, upstream, &outage.cause)
        };
        let canonical_name = format!("{name}{SEPARATOR}{}", call.secrets().redact(tool));
        Some(Absent { canonical_name, failure })
    })
}

/// The rules for a tool that is not in the catalog, as far as its name tells.
fn policy_of(config: &Config, canonical_name: &str) -> Option<ToolPolicy> {
    let (stem, tool) = canonical_name.split_once(SEPARATOR)?;
    let (facts, _behaviour) = describe(config.namespace(stem)?, tool, None);
    Some(ToolPolicy::new(&config.policies.policy, facts))
}

pub fn unknown_tool() -> Failure {
    unknown("No tool has this name.")
}

fn unknown(why: impl Into<String>) -> Failure {
    Failure::refused(Stage::Resolve, Code::UnknownTool, why).hidden()
}

pub fn schema_changed(stage: Stage) -> Failure {
    Failure::refused(stage, Code::SchemaChanged, SCHEMA_CHANGED)
}

/// The failure of a call that its upstream provably did not run.
pub fn unavailable(stage: Stage, upstream: &Upstream, cause: &UpstreamError) -> Failure {
    let name = &upstream.namespace.name;
    let mut message = format!("The tool did not run. Upstream {name}: {}", sentence(cause));
    if matches!(cause.kind, ErrorKind::Unavailable | ErrorKind::Absent) {
        message = format!("{message} {IF_IT_LASTS}");
    }
    Failure::failed(stage, Code::UpstreamUnavailable, message).switchable()
}
