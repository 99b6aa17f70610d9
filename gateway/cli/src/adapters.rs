//! The one place that knows the adapters by name.

use std::sync::Arc;

use toolgate_adapter::Adapter;
use toolgate_adapter_command::CommandAdapter;
use toolgate_adapter_mcp::McpAdapter;
use toolgate_adapter_openapi::{Inspection, OpenApiAdapter};
use toolgate_config::{Namespace, UpstreamSource};
use toolgate_core::Secrets;
use toolgate_oauth::Accounts;

/// The namespace's adapter, or why it can have none.
pub fn for_namespace<'a>(
    namespace: &'a Namespace,
    secrets: &Secrets,
    accounts: &Accounts,
) -> Result<Box<dyn Adapter>, &'a str> {
    let Namespace { name, start_timeout, source, .. } = namespace;
    let secrets = secrets.clone();
    let accounts = accounts.clone();
    match source {
        UpstreamSource::Mcp(mcp) => {
            Ok(Box::new(McpAdapter::new(name, (**mcp).clone(), *start_timeout, secrets, accounts)))
        }
        UpstreamSource::OpenApi(api) => Ok(Box::new(OpenApiAdapter::new(
            name,
            Arc::clone(api),
            *start_timeout,
            secrets,
            accounts,
        ))),
        UpstreamSource::Command(commands) => {
            Ok(Box::new(CommandAdapter::new(Arc::clone(commands))))
        }
        UpstreamSource::Unavailable(why) => Err(why),
    }
}

/// What the namespace offers, where files alone can tell. Blocks.
pub fn inspect_offline(namespace: &Namespace) -> Option<Result<Inspection, String>> {
    match &namespace.source {
        UpstreamSource::OpenApi(api) => toolgate_adapter_openapi::inspect(api),
        UpstreamSource::Command(commands) => {
            let offer = CommandAdapter::new(Arc::clone(commands)).offer();
            Some(Ok(Inspection { offer, lacking_credentials: Vec::new() }))
        }
        UpstreamSource::Mcp(_) | UpstreamSource::Unavailable(_) => None,
    }
}
