//! The end of the ledger at some moment, to be kept elsewhere.

use std::fmt;

use super::chain::Hash;

/// Written as its marks with commas between them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Head {
    pub marks: Vec<Mark>,
}

/// An entry, written `CHAIN/ENTRY:HASH`. That of chain 0 is `ENTRY:HASH`, or the hash alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub chain: i64,
    pub seq: Option<i64>,
    pub hash: Hash,
}

impl Head {
    /// Also from the JSON of `ledger head` or `ledger verify`.
    pub fn parse(text: &str) -> Option<Self> {
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        let text = json.get("head").and_then(|head| head.as_str()).unwrap_or(text);
        let mut marks = text.split(',').map(Mark::parse).collect::<Option<Vec<_>>>()?;
        if let [Mark { seq: seq @ None, .. }] = &mut marks[..] {
            *seq = json.get("last").and_then(|last| last.as_i64());
        }
        Some(Self { marks })
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "last": self.entries(), "head": self.brief() })
    }

    /// How many had been written.
    pub fn entries(&self) -> i64 {
        self.marks.iter().filter_map(|mark| mark.seq).fold(0, i64::saturating_add)
    }

    pub(super) fn of(&self, chain: i64) -> Option<Mark> {
        self.marks.iter().find(|mark| mark.chain == chain).copied()
    }

    pub(super) fn last_in(&self, chain: i64) -> i64 {
        self.of(chain).and_then(|mark| mark.seq).unwrap_or_default()
    }

    pub(super) fn without_empty_chains(mut self) -> Self {
        let is_empty = self.entries() == 0;
        self.marks.retain(|mark| mark.seq != Some(0) || (is_empty && mark.chain == 0));
        self
    }

    /// For where the number of entries stands beside it.
    pub(super) fn brief(&self) -> String {
        match self.marks[..] {
            [Mark { chain: 0, hash, .. }] => hex::encode(hash),
            _ => self.to_string(),
        }
    }
}

impl Mark {
    fn parse(text: &str) -> Option<Self> {
        let (chain, rest) = text.split_once('/').unwrap_or(("0", text));
        let (seq, digits) =
            rest.split_once(':').map_or((None, rest), |(seq, digits)| (Some(seq), digits));
        let mut hash = Hash::default();
        hex::decode_to_slice(digits.trim(), &mut hash).ok()?;
        Some(Self {
            chain: chain.trim().parse().ok()?,
            seq: seq.map(|seq| seq.trim().parse()).transpose().ok()?,
            hash,
        })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = |Mark { chain, seq, hash }: &Mark| {
            let chain = if *chain == 0 { String::new() } else { format!("{chain}/") };
            format!(
                "{chain}{}{}",
                seq.map(|seq| format!("{seq}:")).unwrap_or_default(),
                hex::encode(hash)
            )
        };
        f.write_str(&Vec::from_iter(self.marks.iter().map(written)).join(","))
    }
}
