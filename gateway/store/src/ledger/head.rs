//! The end of the chain at some moment, to be kept elsewhere.

use std::fmt;

use super::chain::Hash;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    pub seq: Option<i64>,
    pub hash: Hash,
}

impl Head {
    /// `ENTRY:HASH`, a hash alone, or the JSON of `ledger head` or `ledger verify`.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, mut hash) = (text.trim(), Hash::default());
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        let (seq, digits) =
            match (json.get("head").and_then(|head| head.as_str()), text.split_once(':')) {
                (Some(digits), _) => (json.get("last").and_then(|last| last.as_i64()), digits),
                (None, Some((seq, digits))) => (Some(seq.trim().parse().ok()?), digits.trim()),
                (None, None) => (None, text),
            };
        hex::decode_to_slice(digits, &mut hash).ok()?;
        Some(Self { seq, hash })
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "last": self.seq, "head": hex::encode(self.hash) })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.seq.iter().try_for_each(|seq| write!(f, "{seq}:"))?;
        f.write_str(&hex::encode(self.hash))
    }
}
