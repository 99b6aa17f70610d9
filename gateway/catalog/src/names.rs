//! The two names of a tool: the one that clients see, and the one that records use.

use toolgate_config::SEPARATOR;
use toolgate_wire::digest::sha256_hex;

/// Model APIs allow 64 characters, and a client adds a prefix such as `mcp__toolgate__`.
const MAX_LISTED_CHARS: usize = 48;
/// MCP's own limit.
const MAX_BARE_CHARS: usize = 128;
const DIGEST_CHARS: usize = 8;

/// `namespace__upstreamname`, whatever prefix the client sees.
pub fn canonical_name(namespace: &str, upstream_name: &str) -> String {
    format!("{namespace}{SEPARATOR}{upstream_name}")
}

/// The name at a namespace's own endpoint. It is the server's, since a client's rules know the tool
/// by what the client makes of that. Only one that no protocol or screen could carry is changed.
pub fn bare_name(upstream_name: &str) -> String {
    let is_plain = upstream_name.chars().all(|c| c.is_ascii_graphic() || c == ' ');
    if is_plain && upstream_name.len() <= MAX_BARE_CHARS {
        upstream_name.into()
    } else {
        listed_name("", upstream_name)
    }
}

/// A name that every client accepts. It depends on nothing but its arguments, so that adding a
/// tool or a server never renames another: a name that has to change ends in a digest of what it
/// was, whether or not it would have collided.
pub fn listed_name(prefix: &str, upstream_name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let whole = if prefix.is_empty() {
        upstream_name.into()
    } else {
        canonical_name(prefix, upstream_name)
    };
    if whole.len() <= MAX_LISTED_CHARS && whole.chars().all(is_safe) {
        return whole;
    }
    let stem = whole.chars().map(|c| if is_safe(c) { c } else { '_' });
    let digest = sha256_hex(upstream_name.as_bytes());
    stem.take(MAX_LISTED_CHARS - DIGEST_CHARS - 1)
        .chain(['_'])
        .chain(digest.chars().take(DIGEST_CHARS))
        .collect()
}
