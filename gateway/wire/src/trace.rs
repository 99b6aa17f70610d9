//! W3C trace context, as it travels in `_meta` and in headers.

use std::fmt;
use std::net::IpAddr;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::Version;

pub const PARENT: &str = "traceparent";
pub const STATE: &str = "tracestate";
const MAX_STATE_BYTES: usize = 512;

/// A `traceparent`, with the `tracestate` that came with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceContext {
    pub trace: u128,
    pub span: u64,
    pub is_sampled: bool,
    pub state: Option<String>,
}

/// How a request reached the gateway.
#[derive(Debug, Clone, Default)]
pub struct Hop {
    /// The trace context from the request's headers.
    pub context: Option<TraceContext>,
    /// The client's address. `None` over stdio.
    pub address: Option<IpAddr>,
    pub version: Option<Version>,
    /// The JSON-RPC id, as JSON text.
    pub request_id: String,
}

impl TraceContext {
    /// `None` for a malformed context. That is no error: the caller begins a new trace.
    pub fn parse(parent: &str, state: Option<&str>) -> Option<Self> {
        let mut parts = parent.trim().split('-');
        let mut hex = |digits| {
            let part = parts.next().filter(|part| {
                part.len() == digits && part.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
            })?;
            u128::from_str_radix(part, 16).ok()
        };
        let version = hex(2)?;
        let trace = hex(32)?;
        let span = hex(16)? as u64;
        let flags = hex(2)?;
        // Later versions may add parts.
        let is_valid =
            trace != 0 && span != 0 && version != 0xff && (version > 0 || parts.next().is_none());
        let state = state.map(str::trim).filter(|state| {
            (1..=MAX_STATE_BYTES).contains(&state.len())
                && state.bytes().all(|c| matches!(c, b' '..=b'~'))
        });
        is_valid.then(|| Self {
            trace,
            span,
            is_sampled: flags & 1 == 1,
            state: state.map(Into::into),
        })
    }

    pub fn in_headers(sent: &HeaderMap) -> Option<Self> {
        let parent = sent.get(PARENT)?.to_str().ok()?;
        let states =
            Vec::from_iter(sent.get_all(STATE).iter().filter_map(|state| state.to_str().ok()));
        Self::parse(parent, Some(&states.join(",")))
    }

    /// `traceparent` and, if there is one, `tracestate`, each with its value.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        [(PARENT, self.to_string())]
            .into_iter()
            .chain(self.state.clone().map(|state| (STATE, state)))
    }

    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        self.fields().filter_map(|(name, value)| {
            Some((HeaderName::from_static(name), value.try_into().ok()?))
        })
    }
}

/// The `traceparent`.
impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.is_sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_parent_is_continued() {
        let good = "00-0af7651916cd43dd8448eb211c80319c-00000000a9203331-01";
        assert_eq!(
            TraceContext::parse(good, Some("a=\n1"))
                .map(|context| (context.to_string(), context.state)),
            Some((good.into(), None))
        );
        assert!(
            TraceContext::parse(&format!("cc{}-more", good.trim_start_matches("00")), None)
                .is_some()
        );
        let zero = good.replace("a9203331", "00000000");
        for bad in [
            &format!("{good}-more"),
            &good.to_uppercase(),
            &good.replacen("00", "ff", 1),
            &good.replacen("0a", "+a", 1),
            &zero,
            "00-1",
            "",
        ] {
            assert_eq!(TraceContext::parse(bad, None), None, "{bad}");
        }
    }
}
