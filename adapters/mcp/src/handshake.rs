//! Finds out which revision a server speaks, and opens a session if that needs one.

use std::pin::pin;
use std::time::Duration;

use toolgate_adapter::{SendOutcome, UpstreamError};
use toolgate_wire::json::{self, Object, ObjectWriter};
use toolgate_wire::{Era, Version, meta, rpc};

use crate::peer::Peer;

/// How long `server/discover` may go unanswered before `initialize` is tried beside it.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

const UNAUTHORIZED: &str = "it answered HTTP 401";

/// What a handshake has settled.
#[derive(Debug, Clone)]
pub struct Agreement {
    pub version: Version,
    /// What the server's capabilities say. Some servers leave out what they do have.
    pub declares_tools: bool,
    pub declares_prompts: bool,
    pub declares_resources: bool,
    pub declares_logging: bool,
    pub takes_subscriptions: bool,
    pub announces_changes: bool,
    pub instructions: Option<String>,
}

impl Agreement {
    fn read(version: Version, result: &Object<'_>) -> Self {
        let capabilities = result.object("capabilities").unwrap_or_default();
        let announces = |key| {
            capabilities.object(key).is_some_and(|list| list.get("listChanged") == Some("true"))
        };
        Self {
            version,
            declares_tools: capabilities.present("tools").is_some(),
            declares_prompts: capabilities.present("prompts").is_some(),
            declares_resources: capabilities.present("resources").is_some(),
            declares_logging: capabilities.present("logging").is_some(),
            takes_subscriptions: capabilities
                .object("resources")
                .is_some_and(|own| own.get("subscribe") == Some("true")),
            announces_changes: ["tools", "prompts", "resources"].into_iter().any(announces),
            instructions: result
                .string("instructions")
                .filter(|text| !text.is_empty())
                .map(Into::into),
        }
    }
}

/// Makes the handshake for the `wanted` version, or detects the version if none is wanted.
pub async fn agree(peer: &Peer, wanted: Option<Version>) -> Result<Agreement, UpstreamError> {
    let handshake = async {
        match wanted {
            None => detect(peer).await,
            Some(version) if version.era() == Era::Legacy => initialize(peer, version).await,
            Some(version) => {
                let result = peer.result("server/discover", probe(peer).await)?;
                discovered(&result).ok_or_else(|| {
                    UpstreamError::unavailable(format!(
                        "it does not speak {version}; change `protocol`"
                    ))
                })
            }
        }
    };
    peer.in_time("its handshake", handshake).await
}

async fn detect(peer: &Peer) -> Result<Agreement, UpstreamError> {
    let modern = |outcome| match outcome {
        SendOutcome::Answered(Ok(result)) => discovered(&result),
        _ => None,
    };
    let mut probe = pin!(probe(peer));
    match tokio::time::timeout(PROBE_TIMEOUT, &mut probe).await {
        Ok(SendOutcome::NotSent(error)) => return Err(error),
        // A server that wants a credential has said so here, and may only be puzzled by
        // `initialize`.
        Ok(SendOutcome::Refused(cause)) if cause.message.starts_with(UNAUTHORIZED) => {
            return initialize(peer, Version::NEWEST_LEGACY).await.map_err(|_| cause);
        }
        Ok(outcome) => {
            return match modern(outcome) {
                Some(agreement) => Ok(agreement),
                None => initialize(peer, Version::NEWEST_LEGACY).await,
            };
        }
        Err(_) => {}
    }
    // Silence comes from a legacy server, or from any server that is still installing. One that
    // then reads the probe first may commit to the modern era and refuse `initialize`.
    match initialize(peer, Version::NEWEST_LEGACY).await {
        Ok(agreement) => Ok(agreement),
        Err(error) => {
            tokio::time::timeout(PROBE_TIMEOUT, probe).await.ok().and_then(modern).ok_or(error)
        }
    }
}

/// A server that refuses a version and yet names it, as during a rollout, is asked once more.
async fn probe(peer: &Peer) -> SendOutcome {
    let ask = || peer.ask("server/discover", Some(Version::MODERN), ObjectWriter::default());
    let names_it =
        |data: &str| Object::parse(data).is_ok_and(|data| has_modern(data.get("supported")));
    match ask().await {
        SendOutcome::Answered(Err(error))
            if error.code == rpc::UNSUPPORTED_VERSION
                && error.data.as_deref().is_some_and(names_it) =>
        {
            ask().await
        }
        outcome => outcome,
    }
}

fn has_modern(versions: Option<&str>) -> bool {
    let mut versions = versions.and_then(json::as_array).into_iter().flatten();
    versions.any(|v| json::as_str(v).is_some_and(|v| v == Version::MODERN.as_str()))
}

fn discovered(result: &str) -> Option<Agreement> {
    let result = Object::parse(result).ok()?;
    has_modern(result.get("supportedVersions")).then(|| Agreement::read(Version::MODERN, &result))
}

async fn initialize(peer: &Peer, offered: Version) -> Result<Agreement, UpstreamError> {
    let mut params = ObjectWriter::default();
    params
        .string("protocolVersion", offered.as_str())
        .raw("capabilities", &peer.context.declared.to_session_json())
        .raw("clientInfo", meta::IMPLEMENTATION);
    let result = peer.result("initialize", peer.ask("initialize", None, params).await)?;
    let result = Object::parse(&result).unwrap_or_default();
    let named = result.string("protocolVersion").unwrap_or_default();
    let version = Version::parse_legacy(&named).ok_or_else(|| {
        let named = peer.context.quote(named.as_bytes());
        UpstreamError::unavailable(format!(
            "it chose the protocol version {named:?}, which is unknown"
        ))
    })?;
    peer.transport.notify(rpc::notification("notifications/initialized", "{}"), version).await;
    Ok(Agreement::read(version, &result))
}
