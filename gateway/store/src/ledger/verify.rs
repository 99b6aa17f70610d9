//! Checks the chains, and names every place where one does not hold.
//!
//! A backend feeds each chain's entries, in order, to a [`ChainWalk`]. A [`Verification`] then
//! holds the walked chains against where the database says that they end.

use std::fmt;

use super::chain::{self, Column, Hash, ID_COLUMN};
use crate::{Head, Mark};

const MAX_FLAWS: usize = 100;
/// Entries are read this many at a time.
pub const PAGE: i64 = 1000;

#[derive(Debug, Default)]
pub struct Verification {
    pub entries: u64,
    /// The last entry's hash, in hex. With other chains than 0, a [`Head`].
    pub head: String,
    /// The first hundred, in order.
    pub flaws: Vec<Flaw>,
    /// The number of the last entry, summed over the chains.
    pub last: i64,
    /// How many entries have been pruned.
    pub pruned: i64,
    /// How many chains have entries, beside chain 0.
    pub further_chains: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    Altered {
        seq: i64,
        id: String,
    },
    Missing {
        first: i64,
        last: i64,
    },
    /// The ledger does not end in the entry that it records as its last.
    Head,
    /// The ledger lacks the last entry that a gateway wrote in this folder.
    Replaced,
    /// A block's summary differs from its entries.
    Index {
        first: i64,
        last: i64,
    },
    /// The head that was kept elsewhere is not in the chain.
    Rewritten,
    Shortened {
        last: i64,
        had: i64,
    },
    HeadPruned {
        seq: i64,
    },
    /// A flaw in a chain other than 0.
    InChain(i64, Box<Flaw>),
    /// The number of entries that are in none of the chains.
    Strays(i64),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Altered { seq, id } => {
                write!(f, "entry {seq} ({id}) was edited or moved: its hash does not fit")
            }
            Self::Missing { first, last } if first == last => write!(f, "entry {first} is missing"),
            Self::Missing { first, last } => write!(f, "entries {first} to {last} are missing"),
            Self::InChain(chain, flaw) => write!(f, "in chain {chain}, {flaw}"),
            Self::Strays(count) => write!(f, "entries were added outside the chains ({count})"),
            Self::Head => f.write_str("the last entry is not the one that the ledger's head names"),
            Self::Replaced => f.write_str(
                "this is an older copy, or not the ledger that was here; \
                 restore it, or run `toolgate accept ledger`",
            ),
            Self::Index { first, last } => write!(
                f,
                "the index of entries {first} to {last} was edited, so filters may miss calls"
            ),
            Self::Rewritten => f.write_str(
                "no entry has the given head's hash: the ledger was rewritten, or is another one",
            ),
            Self::Shortened { last, had } => {
                write!(f, "the ledger ends at entry {last}, and the given head is entry {had}")
            }
            Self::HeadPruned { seq } => write!(
                f,
                "the given head, entry {seq}, has been pruned, so it proves nothing; \
                 give a later one"
            ),
        }
    }
}

impl Flaw {
    /// False where it is only that the given head proves nothing.
    pub fn is_alteration(&self) -> bool {
        match self {
            Self::InChain(_, flaw) => flaw.is_alteration(),
            other => !matches!(other, Self::HeadPruned { .. }),
        }
    }
}

/// Adds `flaw` to `flaws`, unless there are enough.
fn note(flaws: &mut Vec<Flaw>, chain: i64, flaw: Flaw) {
    if flaws.len() < MAX_FLAWS {
        flaws.push(if chain == 0 { flaw } else { Flaw::InChain(chain, Box::new(flaw)) });
    }
}

/// The part of a chain to check, and what it must agree with.
#[derive(Debug, Clone, Copy)]
pub struct Stretch {
    pub chain: i64,
    /// The number of the last entry to check.
    pub through: i64,
    /// The last entry that was pruned.
    pub anchor: Option<Mark>,
    /// An entry from a head that was kept elsewhere, which must still be in the chain.
    pub kept: Option<Mark>,
}

impl Stretch {
    pub fn whole(chain: i64, anchors: &Head, kept: Option<&Head>) -> Self {
        let kept = kept.and_then(|head| head.of(chain));
        Self { chain, through: i64::MAX, anchor: anchors.of(chain), kept }
    }
}

/// A check of one chain that is under way.
pub struct ChainWalk {
    chain: i64,
    /// The kept entry, for as long as it has not been met.
    sought: Option<Mark>,
    pruned: i64,
    last: i64,
    /// The hash of entry `last`, if it is known.
    previous: Option<Hash>,
    entries: u64,
    flaws: Vec<Flaw>,
}

/// A chain that has been checked.
pub struct WalkedChain {
    /// The last entry that was found.
    pub end: Mark,
    pub entries: u64,
    pruned: i64,
    pub flaws: Vec<Flaw>,
}

impl ChainWalk {
    /// `first` is the number of the chain's first stored entry.
    pub fn new(stretch: Stretch, first: Option<i64>) -> Self {
        let Stretch { chain, anchor, kept, .. } = stretch;
        let anchored = anchor.and_then(|anchor| anchor.seq).unwrap_or(0);
        // Entries up to the anchor are still there while a pruning is under way.
        let pruned = first.map_or(anchored, |first| anchored.min(first.saturating_sub(1))).max(0);
        let previous = if pruned == 0 {
            Some(chain::genesis(chain))
        } else if pruned == anchored {
            anchor.map(|anchor| anchor.hash)
        } else {
            None
        };
        let mut walk =
            Self { chain, sought: kept, pruned, last: pruned, previous, entries: 0, flaws: vec![] };
        if let Some(hash) = previous {
            walk.meet(pruned, hash);
        }
        walk
    }

    /// Checks the next entry, given its hashed `columns` and its column `hash`.
    pub fn check(&mut self, seq: i64, columns: &[Column<'_>], hash: Column<'_>) {
        // What is no hash at all fits no entry.
        let stored = match hash {
            Column::Blob(bytes) => bytes.try_into().unwrap_or_default(),
            _ => Hash::default(),
        };
        if seq.saturating_sub(self.last) > 1 {
            // The entry after a gap cannot be checked, as the hash that it builds on is gone.
            self.note(Flaw::Missing { first: self.last + 1, last: seq - 1 });
        } else if self.previous.is_some_and(|previous| chain::link(&previous, columns) != stored) {
            let id = match columns.get(ID_COLUMN) {
                Some(Column::Text(id)) => String::from_utf8_lossy(id).into_owned(),
                _ => String::new(),
            };
            self.note(Flaw::Altered { seq, id });
        }
        self.meet(seq, stored);
        self.entries += 1;
        self.last = seq;
        self.previous = Some(stored);
    }

    /// How far it has got, in entries.
    pub fn done(&self) -> i64 {
        self.last.saturating_sub(self.pruned)
    }

    pub fn finish(mut self) -> WalkedChain {
        let last = self.last;
        if let Some(sought) = self.sought {
            self.note(match sought.seq {
                Some(had) if had > last => Flaw::Shortened { last, had },
                Some(seq) if seq < self.pruned => Flaw::HeadPruned { seq },
                _ => Flaw::Rewritten,
            });
        }
        let hash = self.previous.unwrap_or_default();
        WalkedChain {
            end: Mark { chain: self.chain, seq: Some(last), hash },
            entries: self.entries,
            pruned: self.pruned,
            flaws: self.flaws,
        }
    }

    fn meet(&mut self, seq: i64, hash: Hash) {
        self.sought.take_if(|kept| kept.hash == hash && kept.seq.is_none_or(|own| own == seq));
    }

    fn note(&mut self, flaw: Flaw) {
        note(&mut self.flaws, self.chain, flaw);
    }
}

impl Verification {
    /// The verdict on all `chains` of a ledger, which records that they have these `ends`.
    pub(crate) fn of(chains: Vec<WalkedChain>, ends: &Head, kept: Option<&Head>) -> Self {
        let mut report = Self::default();
        let mut found = Head::default();
        for WalkedChain { end, entries, pruned, flaws } in chains {
            report.entries += entries;
            report.pruned = report.pruned.saturating_add(pruned);
            report.flaws.extend(flaws.into_iter().take(MAX_FLAWS - report.flaws.len()));
            let last = end.seq.unwrap_or(0);
            let recorded = ends.last_in(end.chain);
            if recorded > last {
                report.note(end.chain, Flaw::Missing { first: last + 1, last: recorded });
            } else if ends.of(end.chain) != Some(end) {
                report.note(end.chain, Flaw::Head);
            }
            found.marks.push(end);
        }
        for mark in kept.iter().flat_map(|kept| &kept.marks) {
            if found.of(mark.chain).is_none() {
                report.note(mark.chain, Flaw::Rewritten);
            }
        }
        let found = found.without_empty_chains();
        report.last = found.entries();
        report.head = found.brief();
        report.further_chains = found.marks.iter().filter(|mark| mark.chain != 0).count();
        report
    }

    pub(crate) fn note(&mut self, chain: i64, flaw: Flaw) {
        note(&mut self.flaws, chain, flaw);
    }
}
