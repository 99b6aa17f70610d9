//! A reader's place in the ledger, from which it goes on without a gap or a repeat.
//!
//! One number would not do. Replicas append to several chains at once, so an entry can become
//! visible after one that was written later. Within a chain that cannot happen, as a writer holds
//! the chain until it commits. So a cursor has the last entry that was read of each chain. It also
//! has the start of that entry's hash, which tells this ledger from another, and from a backup
//! that has been restored and written to since.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::chain::{Hash, genesis};
use crate::{Head, Mark};

/// How much of each hash is written.
const WRITTEN_BYTES: usize = 8;
/// Stands for the hash of an entry that is missing.
const UNKNOWN_HASH: &str = "missing";

/// It is written as a [`Head`] is, with shorter hashes. So a head is a cursor too.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    /// In the order of their chains. A chain of which nothing has been read has none.
    places: Vec<Place>,
}

#[derive(Debug, Clone, Copy)]
struct Place {
    chain: i64,
    seq: i64,
    hash: Hash,
    /// How many bytes of `hash` are known.
    known: usize,
}

/// Why the ledger cannot be read on from a cursor.
#[derive(Debug, Clone, thiserror::Error)]
pub enum CursorError {
    #[error("this is not a cursor; give the `cursor` of the last line that was read")]
    Malformed,
    #[error(
        "entries after the cursor have been pruned; \
         to go on without them, use the cursor {oldest}"
    )]
    Pruned { oldest: Cursor },
    #[error(
        "the cursor is beyond the end of the ledger, which was restored from a backup or is \
         another one; read it again without a cursor, from the time of the backup"
    )]
    BeyondEnd,
    #[error(
        "the cursor is from another ledger, or from before this one was restored or rewritten; \
         read it again without a cursor"
    )]
    Foreign,
    #[error(
        "entries after the cursor are missing, and were not pruned; run `toolgate ledger verify`. \
         To go on without them, use the cursor {next}"
    )]
    Missing { next: Cursor },
}

/// What a backend has found of one chain, around a cursor.
pub(crate) struct ChainState {
    /// The chain's last entry.
    pub end: Mark,
    /// The hash of the entry that the cursor names, if that is there.
    pub at_cursor: Option<Hash>,
    /// The number of the chain's oldest entry that is still there.
    pub first: Option<i64>,
}

impl Cursor {
    /// The number of the last entry of `chain` that has been read.
    pub fn last_in(&self, chain: i64) -> i64 {
        self.place(chain).map_or(0, |place| place.seq)
    }

    /// Whether it is at least as far on as `other` in every chain.
    pub fn has_reached(&self, other: &Self) -> bool {
        other.places.iter().all(|place| self.last_in(place.chain) >= place.seq)
    }

    /// The head that it stands at, if it knows the whole hashes, as one from the ledger does.
    pub fn to_head(&self) -> Option<Head> {
        let mark = |&Place { chain, seq, hash, known }: &Place| {
            (known == hash.len()).then_some(Mark { chain, seq: Some(seq), hash })
        };
        let mut marks: Vec<_> = self.places.iter().map(mark).collect::<Option<_>>()?;
        if marks.is_empty() {
            marks.push(Mark { chain: 0, seq: Some(0), hash: genesis(0) });
        }
        Some(Head { marks })
    }

    pub(crate) fn move_to(&mut self, mark: Mark) {
        let Mark { chain, seq, hash } = mark;
        self.set(Place { chain, seq: seq.unwrap_or(0), hash, known: hash.len() });
    }

    /// The same cursor, but after the missing entry `seq` of `chain`.
    pub(crate) fn past_missing(&self, chain: i64, seq: i64) -> Self {
        let mut next = self.clone();
        next.set(Place { chain, seq, hash: Hash::default(), known: 0 });
        next
    }

    /// Moves it in `chain` to where `other` is, unless it is further on already.
    pub(crate) fn catch_up_with(&mut self, other: &Self, chain: i64) {
        if let Some(place) = other.place(chain)
            && place.seq > self.last_in(chain)
        {
            self.set(place);
        }
    }

    /// Whether [`check`](Self::check) must be given the anchors, which cost a search.
    pub(crate) fn needs_anchors(&self, chains: &[ChainState]) -> bool {
        chains.iter().any(|state| match self.last_in(state.end.chain) {
            0 => state.end.seq > Some(0) && state.first != Some(1),
            _ => state.at_cursor.is_none(),
        })
    }

    /// Holds it against the ledger, and returns it with whole hashes. `anchors` are the last
    /// entries that have been pruned.
    pub(crate) fn check(&self, chains: &[ChainState], anchors: &Head) -> Result<Self, CursorError> {
        let is_here = |place: &Place| chains.iter().any(|state| state.end.chain == place.chain);
        if !self.places.iter().all(is_here) {
            return Err(CursorError::Foreign);
        }
        let mut checked = self.clone();
        let mut is_pruned = false;
        for state in chains {
            let chain = state.end.chain;
            let seq = self.last_in(chain);
            if Some(seq) > state.end.seq {
                return Err(CursorError::BeyondEnd);
            }
            let anchor = anchors.of(chain).filter(|anchor| anchor.seq >= Some(seq));
            let hash = match (state.at_cursor, anchor) {
                (Some(hash), _) => hash,
                (None, Some(anchor)) if anchor.seq == Some(seq) => anchor.hash,
                (None, Some(anchor)) => {
                    is_pruned = true;
                    checked.move_to(anchor);
                    continue;
                }
                (None, None) if self.place(chain).is_none_or(|place| place.known == 0) => continue,
                (None, None) => return Err(CursorError::Foreign),
            };
            if self.place(chain).is_some_and(|place| !hash.starts_with(place.known_bytes())) {
                return Err(CursorError::Foreign);
            }
            checked.move_to(Mark { chain, seq: Some(seq), hash });
        }
        if is_pruned { Err(CursorError::Pruned { oldest: checked }) } else { Ok(checked) }
    }

    fn place(&self, chain: i64) -> Option<Place> {
        self.places.iter().find(|place| place.chain == chain).copied()
    }

    fn set(&mut self, new: Place) {
        self.places.retain(|place| place.chain != new.chain);
        if new.seq > 0 {
            let index = self.places.partition_point(|place| place.chain < new.chain);
            self.places.insert(index, new);
        }
    }
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let (chain, rest) = text.split_once('/').unwrap_or(("0", text));
        let (seq, digits) = rest.split_once(':')?;
        let number = |text: &str| text.parse::<i64>().ok().filter(|number| *number >= 0);
        let mut place =
            Self { chain: number(chain)?, seq: number(seq)?, hash: Hash::default(), known: 0 };
        if digits != UNKNOWN_HASH {
            place.known = digits.len() / 2;
            if place.known != WRITTEN_BYTES && place.known != place.hash.len() {
                return None;
            }
            hex::decode_to_slice(digits, place.hash.get_mut(..place.known)?).ok()?;
        }
        let is_possible = place.seq > 0 || genesis(place.chain).starts_with(place.known_bytes());
        is_possible.then_some(place)
    }

    fn known_bytes(&self) -> &[u8] {
        self.hash.get(..self.known).unwrap_or_default()
    }

    fn written_bytes(&self) -> &[u8] {
        self.hash.get(..self.known.min(WRITTEN_BYTES)).unwrap_or_default()
    }
}

/// Cursors are equal if they are written alike.
impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        fn written(place: &Place) -> (i64, i64, &[u8]) {
            (place.chain, place.seq, place.written_bytes())
        }
        self.places.iter().map(written).eq(other.places.iter().map(written))
    }
}

impl Eq for Cursor {}

impl From<&Head> for Cursor {
    fn from(head: &Head) -> Self {
        let mut cursor = Self::default();
        for mark in &head.marks {
            cursor.move_to(*mark);
        }
        cursor
    }
}

impl FromStr for Cursor {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, CursorError> {
        let mut cursor = Self::default();
        for part in text.trim().split(',') {
            let place = Place::parse(part).ok_or(CursorError::Malformed)?;
            if cursor.place(place.chain).is_some() {
                return Err(CursorError::Malformed);
            }
            cursor.set(place);
        }
        Ok(cursor)
    }
}

impl TryFrom<String> for Cursor {
    type Error = CursorError;

    fn try_from(text: String) -> Result<Self, CursorError> {
        text.parse()
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.places.is_empty() {
            return write!(f, "0:{}", hex::encode([0; WRITTEN_BYTES]));
        }
        for (index, place) in self.places.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            if place.chain != 0 {
                write!(f, "{}/", place.chain)?;
            }
            match place.written_bytes() {
                [] => write!(f, "{}:{UNKNOWN_HASH}", place.seq)?,
                bytes => write!(f, "{}:{}", place.seq, hex::encode(bytes))?,
            }
        }
        Ok(())
    }
}
