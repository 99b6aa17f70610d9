//! Keys of `_meta` that the gateway reads or writes.

pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const PROGRESS_TOKEN: &str = "progressToken";
pub const RUN: &str = "toolgate/run";
pub const IDEMPOTENCY_KEY: &str = "toolgate/idempotency-key";
pub const ANSWERED_BY: &str = "toolgate/answered-by";
pub const REWRITTEN_BY: &str = "toolgate/rewritten-by";
pub const ARTIFACT: &str = "toolgate/artifact";
pub const CATEGORY: &str = "toolgate/category";
/// Set by an adapter when a response does not match its service's description.
pub const OUTPUT_PROBLEM: &str = "toolgate/output-problem";
pub const REPLAY_OF: &str = "toolgate/replay-of";

/// How the gateway introduces itself, to clients and to upstreams.
pub const IMPLEMENTATION: &str =
    concat!(r#"{"name":"toolgate","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// Whether a key describes the hop from client to gateway, and so must not travel further.
pub fn is_per_hop(key: &str) -> bool {
    matches!(key, PROTOCOL_VERSION | CLIENT_INFO | CLIENT_CAPABILITIES | LOG_LEVEL | PROGRESS_TOKEN)
        || key.starts_with("toolgate/")
}
