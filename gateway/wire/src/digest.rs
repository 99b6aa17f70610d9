//! SHA-256 digests, in the one format that the lock file and the ledger use.

use sha2::{Digest, Sha256};

/// `sha256:` and 64 hex digits.
pub fn sha256(bytes: &[u8]) -> String {
    with_hex(bytes, |digits| ["sha256:", digits].concat())
}

/// The 64 hex digits alone.
pub fn sha256_hex(bytes: &[u8]) -> String {
    with_hex(bytes, str::to_owned)
}

fn with_hex(bytes: &[u8], make: impl FnOnce(&str) -> String) -> String {
    let mut digits = [0; 64];
    // Neither can fail: the length is right, and hex digits are UTF-8.
    let _ = hex::encode_to_slice(Sha256::digest(bytes), &mut digits);
    make(str::from_utf8(&digits).unwrap_or_default())
}
