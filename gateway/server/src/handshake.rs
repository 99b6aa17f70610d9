//! How the gateway introduces itself, and what it needs a modern request to say.

use toolgate_wire::abilities::{APPS_EXTENSION, TASKS_EXTENSION};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::{Request, RequestKind};
use toolgate_wire::rpc::{self, RpcError};
use toolgate_wire::{ClientCapabilities, Method, Version, meta};

use crate::lists::mark_uncacheable;

/// These do not depend on the configuration, since a reload can add any of them.
const CAPABILITIES: [(&str, &str); 5] = [
    ("tools", r#"{"listChanged":true}"#),
    ("prompts", r#"{"listChanged":true}"#),
    ("resources", r#"{"listChanged":true,"subscribe":true}"#),
    ("completions", "{}"),
    ("logging", "{}"),
];

/// Whether a request means to be modern, rightly or not.
pub fn claims_modern(request: &Request) -> bool {
    let version = request.stated.version.as_deref();
    matches!(request.kind, RequestKind::Discover)
        || version.is_some_and(|v| Version::parse_legacy(v).is_none())
}

/// Checks what a request with no session must state, in the order that the specification gives.
pub fn check_modern(request: &Request) -> Result<(), RpcError> {
    let lacks = |key| {
        let why = format!("A request needs `_meta[\"{key}\"]`, unless it follows `initialize`");
        Err(RpcError::new(rpc::INVALID_PARAMS, why))
    };
    match (request.stated.version.as_deref(), &request.kind) {
        (None, _) => lacks(meta::PROTOCOL_VERSION),
        (Some(version), _) if version != Version::MODERN.as_str() => {
            Err(RpcError::unsupported_version(version))
        }
        _ if !request.stated.has_capabilities => lacks(meta::CLIENT_CAPABILITIES),
        (
            _,
            RequestKind::Initialize { .. }
            | RequestKind::Ping
            | RequestKind::SetLogLevel(_)
            | RequestKind::Subscribe(_)
            | RequestKind::Unsubscribe(_)
            | RequestKind::Unsupported,
        ) => Err(method_not_found(&request.method)),
        _ if Method::parse(&request.method).is_some_and(Method::is_task_method)
            && !request.stated.abilities.has(ClientCapabilities::TASKS) =>
        {
            Err(RpcError::missing_capability(ClientCapabilities::TASKS))
        }
        _ => Ok(()),
    }
}

pub fn method_not_found(method: &str) -> RpcError {
    let method = toolgate_wire::text::excerpt(method, 100);
    RpcError::new(rpc::METHOD_NOT_FOUND, format!("Method not found: {method}"))
}

pub fn initialize_result(version: Version) -> ObjectWriter {
    ObjectWriter::default()
        .string("protocolVersion", version.as_str())
        .raw("capabilities", &ObjectWriter::default().extend(CAPABILITIES).finish())
        .raw("serverInfo", meta::IMPLEMENTATION)
        .clone()
}

pub fn discover_result() -> ObjectWriter {
    let versions = serde_json::json!(Version::ALL.map(Version::as_str)).to_string();
    let extensions =
        ObjectWriter::default().raw(TASKS_EXTENSION, "{}").raw(APPS_EXTENSION, "{}").finish();
    let about = ObjectWriter::default().raw(meta::SERVER_INFO, meta::IMPLEMENTATION).finish();
    let mut result = ObjectWriter::default();
    result
        .raw("supportedVersions", &versions)
        .raw(
            "capabilities",
            &ObjectWriter::default().extend(CAPABILITIES).raw("extensions", &extensions).finish(),
        )
        .raw("_meta", &about);
    mark_uncacheable(&mut result).clone()
}
