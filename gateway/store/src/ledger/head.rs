//! The end of the ledger at some moment, to be kept elsewhere.

use std::fmt;

use serde_json::Value;

use super::chain::Hash;

/// The last entry of each chain. It is written as its marks, with commas between them.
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
    /// Reads a head as it is displayed, or the JSON of `ledger head` or `ledger verify`.
    pub fn parse(text: &str) -> Option<Self> {
        match serde_json::from_str(text) {
            Ok(Value::Object(json)) => Self::from_brief(json.get("head")?, json.get("last")),
            _ => Self::from_marks(text),
        }
    }

    /// The inverse of [`brief`](Self::brief) and [`entries`](Self::entries), as JSON holds them.
    pub(crate) fn from_brief(brief: &Value, entries: Option<&Value>) -> Option<Self> {
        let mut head = Self::from_marks(brief.as_str()?)?;
        if let [Mark { seq: seq @ None, .. }] = head.marks.as_mut_slice() {
            *seq = entries.and_then(Value::as_i64);
        }
        Some(head)
    }

    fn from_marks(text: &str) -> Option<Self> {
        let marks = text.split(',').map(Mark::parse).collect::<Option<_>>()?;
        Some(Self { marks })
    }

    pub fn to_json(&self) -> Value {
        serde_json::json!({ "last": self.entries(), "head": self.brief() })
    }

    /// How many entries had been written.
    pub fn entries(&self) -> i64 {
        self.marks.iter().filter_map(|mark| mark.seq).fold(0, i64::saturating_add)
    }

    pub fn of(&self, chain: i64) -> Option<Mark> {
        self.marks.iter().find(|mark| mark.chain == chain).copied()
    }

    /// The number of the last entry of `chain`, or 0 if it has none.
    pub fn last_in(&self, chain: i64) -> i64 {
        self.of(chain).and_then(|mark| mark.seq).unwrap_or(0)
    }

    /// An empty ledger keeps the mark of chain 0.
    pub(crate) fn without_empty_chains(mut self) -> Self {
        let is_empty = self.entries() == 0;
        self.marks.retain(|mark| mark.seq != Some(0) || (is_empty && mark.chain == 0));
        self
    }

    /// A shorter form, for where the number of entries stands beside it.
    pub(crate) fn brief(&self) -> String {
        match self.marks.as_slice() {
            [Mark { chain: 0, hash, .. }] => hex::encode(hash),
            _ => self.to_string(),
        }
    }
}

impl Mark {
    fn parse(text: &str) -> Option<Self> {
        let (chain, rest) = text.split_once('/').unwrap_or(("0", text));
        let (seq, digits) = match rest.split_once(':') {
            Some((seq, digits)) => (Some(seq.trim().parse().ok()?), digits),
            None => (None, rest),
        };
        let mut hash = Hash::default();
        hex::decode_to_slice(digits.trim(), &mut hash).ok()?;
        Some(Self { chain: chain.trim().parse().ok()?, seq, hash })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Mark { chain, seq, hash }) in self.marks.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            if *chain != 0 {
                write!(f, "{chain}/")?;
            }
            if let Some(seq) = seq {
                write!(f, "{seq}:")?;
            }
            f.write_str(&hex::encode(hash))?;
        }
        Ok(())
    }
}
