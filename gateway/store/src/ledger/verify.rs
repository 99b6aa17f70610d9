//! Walks the chains and names every place where one does not hold.

use std::fmt;

use super::chain::{self, HASHED_COLUMNS, Hash, PAGE};
use super::sqlite::blocks;
use super::{Head, Mark, Progress, prune};
use crate::error::Outcome;
use crate::sql::{Db, Row};

const MAX_FLAWS: usize = 100;
const ID_COLUMN: usize = 4;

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
    /// How many have entries, beside chain 0.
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
    /// It lacks the last entry that a gateway wrote in this folder.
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
    /// In one other than 0.
    InChain(i64, Box<Flaw>),
    /// Entries that are in none of the chains.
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
                "this is an older copy, or not the ledger that was here; restore it, or run `toolgate accept ledger`",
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
                "the given head, entry {seq}, has been pruned, so it proves nothing; give a later one"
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

/// `kept` is a head from earlier, which must still be in the ledger.
pub fn verify(db: Db<'_>, kept: Option<&Head>, progress: Progress<'_>) -> Outcome<Verification> {
    let (ends, anchors) = (chain::ends(db)?, prune::anchors(db)?);
    // SQLite's entries are read again for its index.
    let work = ends.entries().saturating_sub(anchors.entries()).saturating_mul(db.either(2, 1));
    let (mut report, mut found) = (Verification::default(), Head::default());
    for chain in chain::all(db) {
        let (done, kept) = (report.entries as i64, kept.and_then(|kept| kept.of(chain)));
        let end = report.walk(db, chain, i64::MAX, anchors.of(chain), kept, &mut |more| {
            progress(done + more, work)
        })?;
        match end.seq.unwrap_or_default() {
            _ if ends.of(chain) == Some(end) => {}
            last if ends.last_in(chain) > last => {
                report.note(chain, Flaw::Missing { first: last + 1, last: ends.last_in(chain) })
            }
            _ => report.note(chain, Flaw::Head),
        }
        found.marks.push(end);
    }
    for mark in kept
        .iter()
        .flat_map(|kept| &kept.marks)
        .filter(|mark| !chain::all(db).contains(&mark.chain))
    {
        report.note(mark.chain, Flaw::Rewritten);
    }
    let found = found.without_empty_chains();
    (report.last, report.head) = (found.entries(), found.brief());
    report.further_chains = found.marks.iter().filter(|mark| mark.chain != 0).count();
    match db {
        Db::Sqlite(db) if report.flaws.is_empty() => report.check_index(db, progress)?,
        Db::Sqlite(_) => {}
        Db::Postgres(_) => match db.number(
            "SELECT count(*) FROM entries WHERE chain < 0 OR chain > ?1",
            &[chain::all(db).end()],
        )? {
            0 => {}
            count => report.note(0, Flaw::Strays(count)),
        },
    }
    Ok(report)
}

/// What keeps chain 0 from leading to `head`, if anything does.
pub fn verify_first_chain(db: Db<'_>, head: &Head) -> Outcome<Option<Flaw>> {
    let mut report = Verification::default();
    report.walk(db, 0, i64::MAX, prune::anchors(db)?.of(0), head.of(0), &mut |_| {})?;
    Ok(report.flaws.into_iter().next())
}

impl Verification {
    /// Checks one chain from its `anchor`, where it was pruned, up to `through`. Returns its last entry.
    pub(super) fn walk(
        &mut self,
        db: Db<'_>,
        chain: i64,
        through: i64,
        anchor: Option<Mark>,
        kept: Option<Mark>,
        progress: &mut dyn FnMut(i64),
    ) -> Outcome<Mark> {
        let (in_chain, anchored) =
            (chain::is_in(db, 1), anchor.and_then(|anchor| anchor.seq).unwrap_or_default());
        let first: Option<i64> = db.value(
            &format!("SELECT seq FROM entries WHERE {in_chain} ORDER BY seq LIMIT 1"),
            &[&chain],
        )?;
        // Entries up to the anchor are still there while a pruning is under way.
        let pruned = first.map_or(anchored, |first| anchored.min(first.saturating_sub(1))).max(0);
        let mut previous = match pruned {
            0 => Some(chain::genesis(chain)),
            _ => anchor.map(|anchor| anchor.hash).filter(|_| pruned == anchored),
        };
        let is_kept = |seq: i64, hash: Hash| {
            kept.is_some_and(|kept| kept.hash == hash && kept.seq.is_none_or(|own| own == seq))
        };
        let (mut last, mut has_kept) = (pruned, previous.is_some_and(|hash| is_kept(pruned, hash)));

        let page = format!(
            "SELECT * FROM entries WHERE {in_chain} AND seq >= ?2 AND seq <= ?3 ORDER BY seq LIMIT {PAGE}"
        );
        let mut from = first;
        while let Some(start) = from.take() {
            db.each(&page, &[&chain, &start, &through], |row| {
                let (seq, stored): (i64, Hash) =
                    (row.get(0)?, row.get(HASHED_COLUMNS).unwrap_or_default());
                if seq.saturating_sub(last) > 1 {
                    // The entry after a gap cannot be checked, as the hash it builds on is gone.
                    self.note(chain, Flaw::Missing { first: last + 1, last: seq - 1 });
                } else if previous
                    .map(|previous| hash_of(row, &previous))
                    .transpose()?
                    .is_some_and(|own| own != stored)
                {
                    self.note(
                        chain,
                        Flaw::Altered { seq, id: row.get(ID_COLUMN).unwrap_or_default() },
                    );
                }
                has_kept |= is_kept(seq, stored);
                self.entries += 1;
                (last, previous, from) = (seq, Some(stored), seq.checked_add(1));
                Ok(())
            })?;
            progress(last.saturating_sub(pruned));
        }
        match kept.filter(|_| !has_kept).map(|kept| kept.seq) {
            Some(Some(had)) if had > last => self.note(chain, Flaw::Shortened { last, had }),
            Some(Some(seq)) if seq < pruned => self.note(chain, Flaw::HeadPruned { seq }),
            Some(_) => self.note(chain, Flaw::Rewritten),
            None => {}
        }
        self.pruned = self.pruned.saturating_add(pruned);
        Ok(Mark { chain, seq: Some(last), hash: previous.unwrap_or_default() })
    }

    fn check_index(&mut self, db: &rusqlite::Connection, progress: Progress<'_>) -> Outcome<()> {
        let all = self.last - self.pruned;
        for block in (self.pruned + 1) / blocks::ENTRIES
            ..blocks::next(db)?.min(self.last / blocks::ENTRIES + 2)
        {
            let (first, last) = blocks::entries_of(block).into_inner();
            if !blocks::is_faithful(db, block)? {
                self.note(0, Flaw::Index { first: first.max(1), last });
            }
            progress(all + last - self.pruned, 2 * all);
        }
        Ok(())
    }

    fn note(&mut self, chain: i64, flaw: Flaw) {
        if self.flaws.len() < MAX_FLAWS {
            self.flaws.push(if chain == 0 { flaw } else { Flaw::InChain(chain, Box::new(flaw)) });
        }
    }
}

fn hash_of(row: &Row<'_>, previous: &Hash) -> Outcome<Hash> {
    row.with_values(HASHED_COLUMNS, |columns| chain::link(previous, columns.iter().copied()))
}
