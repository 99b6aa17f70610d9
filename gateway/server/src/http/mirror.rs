//! A modern request repeats parts of its body in headers. They must agree, or something in front
//! of the gateway could act on one value while the gateway acts on another.

use http::{HeaderMap, HeaderName};
use toolgate_engine::Engine;
use toolgate_wire::request::{Request, RequestKind};
use toolgate_wire::rpc::{HEADER_MISMATCH, RpcError};
use toolgate_wire::{Method, headers};

use crate::Requester;

pub fn check_version(request: &Request, request_headers: &HeaderMap) -> Result<(), RpcError> {
    // A body that states no version has a refusal of its own.
    let stated = request.stated.version.as_deref();
    stated.map_or(Ok(()), |version| expect(request_headers, headers::PROTOCOL_VERSION, version))
}

pub async fn check_other_headers(
    request: &Request,
    request_headers: &HeaderMap,
    engine: &Engine,
    Requester { principal, endpoint }: &Requester,
) -> Result<(), RpcError> {
    expect(request_headers, headers::METHOD, &request.method)?;
    let RequestKind::Call(call) = &request.kind else { return Ok(()) };
    let call = match &**call {
        Ok(call) if call.method.subject().is_some() => call,
        _ => return Ok(()),
    };
    expect(request_headers, headers::NAME, &call.name)?;
    if call.method != Method::CallTool {
        return Ok(());
    }
    let snapshot = engine.snapshot();
    let Some(tool) = snapshot.catalog.tool(&snapshot.full_name(endpoint, &call.name)) else {
        return Ok(());
    };
    let arguments = call.arguments.as_deref().unwrap_or("{}");
    for param in &tool.param_headers {
        let mut values = request_headers.get_all(&param.name).iter();
        if !param.agrees(values.next(), arguments) || values.next().is_some() {
            // A hidden tool must not give itself away here; the call is refused further on.
            let is_hidden = engine
                .view(principal, endpoint)
                .await
                .is_ok_and(|view| view.tools.iter().all(|t| t.name != tool.name));
            return if is_hidden { Ok(()) } else { Err(mismatch(&param.name)) };
        }
    }
    Ok(())
}

/// Hands the client's `Mcp-Param-*` headers to the call, for its upstream. Those that the tool is
/// known to declare are later made anew, from the arguments that are really sent.
pub fn copy_param_headers(request: &mut Request, request_headers: &HeaderMap) {
    if let RequestKind::Call(call) = &mut request.kind
        && let Ok(call) = &mut **call
    {
        let param_headers =
            request_headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-param-"));
        call.passthrough
            .headers
            .extend(param_headers.map(|(name, value)| (name.clone(), value.clone())));
    }
}

fn expect(request_headers: &HeaderMap, name: HeaderName, in_body: &str) -> Result<(), RpcError> {
    let mut values = request_headers.get_all(&name).iter().map(headers::decode);
    match (values.next(), values.next()) {
        (Some(Some(value)), None) if value == in_body => Ok(()),
        _ => Err(mismatch(&name)),
    }
}

fn mismatch(name: &HeaderName) -> RpcError {
    RpcError::new(
        HEADER_MISMATCH,
        format!("The header {name} is missing, or does not match the body"),
    )
}
