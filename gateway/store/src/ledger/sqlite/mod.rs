//! What is particular to a ledger in SQLite: how a process writes it, and its index.

pub mod blocks;
pub mod search;

use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use toolgate_core::micros;

use super::append::Appender;
use super::queue::{Pending, Record};
use super::writer::Journal;
use super::{batch, recovery, repeats};
use crate::database;
use crate::error::Outcome;
use crate::folder::{OpenedFile, StateFolder};
use crate::owners::{Owner, is_dead};
use crate::sql::Db;
use crate::witness::{Database, Position, Witness};

const LOOK_EVERY: usize = 512;

pub struct FileJournal {
    db: Connection,
    owner: Owner,
    folder: StateFolder,
    file: OpenedFile,
    witness: Witness,
    /// The head as this process last saw it.
    head: Position,
    /// Entries written since it last looked for a full block.
    unsummarised: usize,
}

impl FileJournal {
    pub fn open(folder: &StateFolder) -> Outcome<Self> {
        database::create(folder, &database::LEDGER)?;
        let db = database::open(folder, &database::LEDGER)?;
        if is_replaced(&db, folder)? {
            return Err(database::LEDGER.replaced(folder));
        }
        let journal = Self {
            head: head_of(&db)?,
            db,
            owner: Owner::register(folder)?,
            folder: folder.clone(),
            file: OpenedFile::new(folder.database()),
            witness: folder.witness(Database::Ledger),
            unsummarised: 0,
        };
        journal.witness.write(&journal.head)?;
        journal.recover();
        Ok(journal)
    }

    fn summarise(&mut self) {
        let most = 1 + std::mem::take(&mut self.unsummarised) as i64 / blocks::ENTRIES;
        // Queries are right without it.
        let _ = blocks::catch_up(&mut self.db, most, &mut |_, _| {});
    }

    fn recover(&self) {
        if let Err(error) = settle_orphans(&self.db, &self.folder, &self.owner.id) {
            tracing::warn!("cannot settle the calls of dead processes yet: {error}");
        }
    }
}

impl Journal for FileJournal {
    const MAX_BATCH: usize = usize::MAX;
    const UPKEEP: Duration = Duration::from_secs(5);

    fn write(&mut self, batch: &[Pending]) -> Outcome<Vec<Option<i64>>> {
        self.file.check_in_place()?;
        if !holds(&self.db, &self.head)? {
            return Err(database::LEDGER.replaced(&self.folder));
        }
        // A call that another process left behind a moment ago must count as uncertain already.
        if batch.iter().any(|pending| matches!(pending.record, Record::Start(..))) {
            settle_orphans(&self.db, &self.folder, &self.owner.id)?;
        }
        let db = Db::Sqlite(&self.db);
        let transaction = db.begin()?;
        let steps = batch::append_all(Appender::new(db, &self.owner.id)?, batch, |_| true)?;
        self.unsummarised += batch.len();
        let head = head_of(&self.db)?;
        transaction.commit()?;
        self.witness.advance(&head);
        self.head = head;
        Ok(steps)
    }

    fn tidy(&mut self) {
        if self.unsummarised >= LOOK_EVERY {
            self.summarise();
        }
    }

    fn upkeep(&mut self, is_working: bool) -> Option<Outcome<()>> {
        if is_working {
            self.summarise();
        }
        self.recover();
        // What fails here fails the next write too, which reports it.
        let _ = repeats::sweep(Db::Sqlite(&self.db), micros(SystemTime::now()));
        None
    }
}

/// Whether this ledger lacks the last entry that its witness has seen.
pub fn is_replaced(db: &Connection, folder: &StateFolder) -> Outcome<bool> {
    match folder.witness(Database::Ledger).read()? {
        Some(seen) => Ok(!holds(db, &seen)?),
        None => Ok(false),
    }
}

/// An entry that has been pruned counts as held.
fn holds(db: &Connection, entry: &Position) -> Outcome<bool> {
    let head = head_of(db)?;
    if head.count <= entry.count {
        return Ok(head == *entry);
    }
    let hash = Db::Sqlite(db)
        .value::<String>("SELECT lower(hex(hash)) FROM entries WHERE seq = ?1", &[&entry.count])?;
    Ok(hash.is_none_or(|hash| hash == entry.id))
}

fn head_of(db: &Connection) -> Outcome<Position> {
    let mut query = db.prepare_cached("SELECT seq, lower(hex(hash)) FROM head")?;
    Ok(query.query_row([], |row| Ok(Position { count: row.get(0)?, id: row.get(1)? }))?)
}

/// Writes nothing when no dead process has left a call `started`.
pub fn settle_orphans(db: &Connection, folder: &StateFolder, me: &str) -> Outcome<()> {
    let db = Db::Sqlite(db);
    let owners: Vec<String> =
        db.column("SELECT DISTINCT owner FROM open_calls WHERE owner <> ?1", &[&me])?;
    owners.iter().filter(|owner| is_dead(folder, owner)).try_for_each(|owner| {
        let transaction = db.begin()?;
        recovery::settle_calls_of(owner, Appender::new(db, me)?)?;
        transaction.commit()
    })
}
