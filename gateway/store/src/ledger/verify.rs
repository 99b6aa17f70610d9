//! Walks the chain and names every place where it does not hold.

use std::fmt;

use rusqlite::{Connection, OptionalExtension};

use super::chain::{self, GENESIS, HASHED_COLUMNS};

const MAX_FLAWS: usize = 100;
const ID_COLUMN: usize = 4;

#[derive(Debug, Default)]
pub struct Verification {
    pub entries: u64,
    /// The last entry's hash, in hex.
    pub head: String,
    /// The first hundred, in order.
    pub flaws: Vec<Flaw>,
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
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Altered { seq, id } => {
                write!(f, "entry {seq} ({id}) was edited or moved: its hash does not fit")
            }
            Self::Missing { first, last } if first == last => write!(f, "entry {first} is missing"),
            Self::Missing { first, last } => write!(f, "entries {first} to {last} are missing"),
            Self::Head => f.write_str("the last entry is not the one that the ledger's head names"),
        }
    }
}

pub fn verify(db: &Connection) -> rusqlite::Result<Verification> {
    let mut report = Verification::default();
    let (mut last, mut previous) = (0_i64, GENESIS.to_vec());
    let mut query = db.prepare("SELECT * FROM entries ORDER BY seq")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let seq: i64 = row.get(0)?;
        let columns = (0..HASHED_COLUMNS).map(|n| row.get_ref(n)).collect::<Result<Vec<_>, _>>()?;
        let stored = row.get_ref(HASHED_COLUMNS)?.as_bytes().unwrap_or_default();
        if seq.saturating_sub(last) > 1 {
            // The entry after a gap cannot be checked, as the hash it builds on is gone.
            report.note(Flaw::Missing { first: last + 1, last: seq - 1 });
        } else if chain::link(&previous, columns) != stored {
            report.note(Flaw::Altered { seq, id: row.get(ID_COLUMN).unwrap_or_default() });
        }
        report.entries += 1;
        (last, previous) = (seq, stored.to_vec());
    }
    match chain::head(db).optional()? {
        Some((seq, hash)) if seq == last && hash[..] == previous => {}
        Some((seq, _)) if seq > last => report.note(Flaw::Missing { first: last + 1, last: seq }),
        _ => report.note(Flaw::Head),
    }
    report.head = hex::encode(previous);
    Ok(report)
}

impl Verification {
    fn note(&mut self, flaw: Flaw) {
        if self.flaws.len() < MAX_FLAWS {
            self.flaws.push(flaw);
        }
    }
}
