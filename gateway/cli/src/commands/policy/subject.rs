//! The principal that `policy explain` and `tools` are asked about.

use toolgate_config::Config;
use toolgate_ops::policy::{ExplainError, GroupSource, Subject};
use toolgate_store::Store;
use toolgate_wire::text::printable;

use crate::args::{GroupArgs, PrincipalArgs};
use crate::error::Error;
use crate::process::{block_on, with_store_if_any};

pub fn find_subject(
    config: &Config,
    caller: &PrincipalArgs,
    groups: GroupArgs,
) -> Result<Subject, Error> {
    let name = caller.name();
    let find =
        async |store: Option<&Store>| Ok(Subject::find(config, store, name, groups.given).await);
    let found = match config.gateway.principals.provider {
        Some(_) => with_store_if_any(config, find),
        None => block_on(find(None)),
    };
    found?.map_err(|error| match error {
        ExplainError::NoSuchPrincipal(_) => Error::Usage(error.to_string()),
        ExplainError::NeverSeen(_) => Error::Usage(format!("{error} with --group")),
        other => other.into(),
    })
}

/// The groups that count, and where they come from unless that is gateway.toml.
pub fn describe_groups(Subject { principal, source, .. }: &Subject) -> String {
    let mut names = Vec::from_iter(principal.groups.iter().map(|group| printable(group)));
    if let Some(claim) = &principal.missing_groups_claim {
        names.push(format!("perhaps any, as the provider gave no claim `{claim}`").into());
    }
    let names = if names.is_empty() { "none".into() } else { names.join(", ") };
    match source {
        GroupSource::Configured => names,
        GroupSource::Given => format!("{names} (given)"),
        GroupSource::LastSeen(time) => {
            format!("{names} (last seen {})", humantime::format_rfc3339_seconds(*time))
        }
    }
}
