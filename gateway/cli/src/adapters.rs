//! The one place that knows the adapters by name.

use std::sync::Arc;

use toolgate_adapter::Adapter;
use toolgate_adapter_command::CommandAdapter;
use toolgate_adapter_mcp::McpAdapter;
use toolgate_adapter_openapi::{Inspection, OpenApiAdapter};
use toolgate_config::{Namespace, Source};
use toolgate_core::Secrets;

/// The namespace's adapter, or why it can have none.
pub fn for_namespace<'a>(
    namespace: &'a Namespace,
    secrets: &Secrets,
) -> Result<Box<dyn Adapter>, &'a str> {
    let Namespace { name, start_timeout, source, .. } = namespace;
    match source {
        Source::Mcp(mcp) => {
            Ok(Box::new(McpAdapter::new(name, (**mcp).clone(), *start_timeout, secrets.clone())))
        }
        Source::OpenApi(api) => {
            Ok(Box::new(OpenApiAdapter::new(Arc::clone(api), *start_timeout, secrets.clone())))
        }
        Source::Command(commands) => Ok(Box::new(CommandAdapter::new(Arc::clone(commands)))),
        Source::Unavailable(why) => Err(why),
    }
}

/// What the namespace offers, where files alone can tell. Blocks.
pub fn inspect_offline(namespace: &Namespace) -> Option<Result<Inspection, String>> {
    match &namespace.source {
        Source::OpenApi(api) => toolgate_adapter_openapi::inspect(api),
        Source::Command(commands) => {
            let offer = CommandAdapter::new(Arc::clone(commands)).offer();
            Some(Ok(Inspection { offer, lacking_credentials: Vec::new() }))
        }
        Source::Mcp(_) | Source::Unavailable(_) => None,
    }
}
