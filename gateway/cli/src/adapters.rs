//! The one place that knows the adapters by name.

use toolgate_adapter::Adapter;
use toolgate_adapter_mcp::McpAdapter;
use toolgate_config::{Namespace, Secrets, Source};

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
        Source::Unavailable(why) => Err(why),
    }
}
