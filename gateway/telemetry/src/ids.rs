//! Trace and span ids follow from a call's id, so none need be stored.

use toolgate_core::CallRecord;
use toolgate_wire::trace::TraceContext;
use ulid::Ulid;

const FIRST_ATTEMPT: u64 = 1 << 16;
const FIRST_CHECK: u64 = 1 << 32;

fn bits(id: &str) -> u128 {
    Ulid::from_string(id).map_or(1, u128::from)
}

/// The id of one of a call's spans. Index 0 is the call's own span.
pub fn span(call: &str, index: u64) -> u64 {
    // The ids of one millisecond differ only in their last bits, which SplitMix64 spreads out.
    let mix = |mut x: u64| {
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ (x >> 31)
    };
    let id = bits(call);
    mix(mix(id as u64 ^ mix((id >> 64) as u64)).wrapping_add(index)).max(1)
}

/// The id of the span of an attempt, counted from 0.
pub fn attempt_span(call: &str, attempt: usize) -> u64 {
    span(call, FIRST_ATTEMPT + attempt as u64)
}

/// The id of the span of the question to a check that was put at `start_us`.
pub fn check_span(call: &str, start_us: u64) -> u64 {
    span(call, FIRST_CHECK.wrapping_add(start_us))
}

/// The context that the caller sent or, for a fallback, that of the call that it stands in for.
pub fn parent(call: &CallRecord) -> Option<TraceContext> {
    let stated =
        call.detail.trace.as_ref().and_then(|trace| TraceContext::parse(&trace.parent, None));
    let first = |id: &String| TraceContext {
        trace: bits(id),
        span: span(id, 0),
        is_sampled: true,
        state: None,
    };
    stated.or_else(|| call.detail.fallback_for.as_ref().map(first))
}

/// The context of a call's own span. A call without a `parent` begins a trace, whose id is the
/// call's own in hex.
pub fn own_context(call: &str, parent: Option<TraceContext>) -> TraceContext {
    let parent = parent.unwrap_or_else(|| TraceContext {
        trace: bits(call),
        span: 0,
        is_sampled: true,
        state: None,
    });
    TraceContext { span: span(call, 0), ..parent }
}

/// The id of the call that would have begun this trace.
pub fn call_of_trace(hex: &str) -> Option<String> {
    if hex.len() != 32 {
        return None;
    }
    Some(Ulid::from(u128::from_str_radix(hex, 16).ok()?).to_string())
}
