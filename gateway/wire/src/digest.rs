//! The one spelling of a hash in the lock file and the ledger.

use sha2::{Digest, Sha256};

/// `sha256:` and 64 hex digits.
pub fn sha256(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(71);
    text.push_str("sha256:");
    text.push_str(&sha256_hex(bytes));
    text
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
