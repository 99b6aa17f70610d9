//! The hashes by which a call's arguments are recognised. They are stored, so they must not change.

use toolgate_core::cpu_bound;
use toolgate_wire::digest::sha256;
use toolgate_wire::json::Tree;

/// The same for arguments that differ in nothing but key order and spacing.
pub fn exact_hash(json: &str) -> String {
    hash(json, |_| {})
}

/// Also the same however strings and numbers are spelt, as serialisers differ in that.
pub fn meaning_hash(json: &str) -> String {
    hash(json, Tree::normalise_scalars)
}

/// The same for the calls of one principal and tool whose arguments mean the same.
pub fn call_hash(principal: &str, tool: &str, meaning_hash: &str) -> String {
    sha256([principal, tool, meaning_hash].join("\0").as_bytes())
}

fn hash(json: &str, normalise: fn(&mut Tree)) -> String {
    cpu_bound(json.len(), || match Tree::parse(json) {
        Ok(mut tree) => {
            tree.sort_keys();
            normalise(&mut tree);
            sha256(tree.compact().as_bytes())
        }
        Err(_) => sha256(json.as_bytes()),
    })
}
