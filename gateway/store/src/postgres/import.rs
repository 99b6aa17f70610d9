//! Takes in the rows of a state folder, for a [migration](crate::migration).

use super::connection::{Connection, Transaction};
use super::ledger::columns::Arrays;
use super::ledger::{prune, verify};
use super::locks::AdvisoryLock;
use super::{format, keys};
use crate::error::Result;
use crate::ledger::chain::{Cell, DETAIL_COLUMN};
use crate::ledger::excerpt::DetailExcerpt;
use crate::ledger::verify::Stretch;
use crate::migration::{ENTRIES, Rows};
use crate::seal::Key;
use crate::{Head, Mark, MigrationRefusal};

/// The chain that the folder's ledger becomes.
const CHAIN: i64 = 0;
/// A folder of an earlier version lacks the last, `detail`.
const APPROVAL_COLUMNS: usize = 18;

/// One transaction. Dropping it rolls it back.
pub struct Import<'a> {
    transaction: Transaction<'a>,
}

pub async fn has_been_done(connection: &Connection) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM chains WHERE chain = $1 AND seq > 0)";
    connection.scalar(sql, &[&CHAIN]).await
}

impl<'a> Import<'a> {
    pub async fn begin(connection: &'a Connection) -> Result<Self> {
        format::set_up(connection).await?;
        let transaction = connection.begin_long().await?;
        transaction.lock(&[AdvisoryLock::Import]).await?;
        if has_been_done(&transaction).await? {
            return Err(MigrationRefusal::AlreadyMoved.into());
        }
        Ok(Self { transaction })
    }

    /// A row that the database has already stays as it is.
    pub(crate) async fn insert(&self, batch: Rows) -> Result<()> {
        let Rows { table, mut rows } = batch;
        if table == ENTRIES {
            rows.iter_mut().for_each(complete_entry);
        } else if table == "approvals" {
            rows.iter_mut().for_each(|row| row.resize_with(APPROVAL_COLUMNS, || Cell::Null));
        }
        let sql = "SELECT string_agg(
                '$' || attnum || '::' || format_type(atttypid, NULL) || '[]', ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = $1::TEXT::regclass AND attnum > 0";
        let placeholders: String = self.transaction.scalar(sql, &[&table]).await?;
        let sql = format!(
            "INSERT INTO {table} SELECT * FROM unnest({placeholders}) ON CONFLICT DO NOTHING"
        );
        let mut arrays = Arrays::default();
        for row in &rows {
            arrays.add_row(row.iter().map(Cell::as_column));
        }
        self.transaction.run(&sql, &arrays.params()).await?;
        Ok(())
    }

    /// Records where the imported chain ends, and checks that its entries lead there.
    pub async fn close_chain(&self, head: &Head) -> Result<()> {
        if let Some(Mark { seq, hash, .. }) = head.of(CHAIN) {
            let sql = "UPDATE chains SET seq = $2, hash = $3 WHERE chain = $1";
            self.transaction.run(sql, &[&CHAIN, &seq, &hash.as_slice()]).await?;
        }
        let anchors = prune::anchors(&self.transaction).await?;
        let stretch = Stretch::whole(CHAIN, &anchors, Some(head));
        let walked = verify::walk(&self.transaction, stretch, &mut |_| {}).await?;
        match walked.flaws.into_iter().next() {
            Some(flaw) => Err(MigrationRefusal::BadCopy(flaw).into()),
            None => Ok(()),
        }
    }

    /// Takes the folder's keys where the database has none. Says whether `seal` is now the key.
    pub async fn offer_keys(&self, seal: Key, admin: Option<Key>) -> Result<bool> {
        if let Some(admin) = admin {
            keys::get_or_set(&self.transaction, keys::ADMIN, admin).await?;
        }
        Ok(keys::get_or_set(&self.transaction, keys::SEAL, seal).await? == seal)
    }

    pub async fn commit(self) -> Result<()> {
        self.transaction.script("ANALYZE entries").await?;
        self.transaction.commit().await
    }
}

/// Adds the columns `duration_us`, `is_resolved` and `chain`, which only this database has.
fn complete_entry(row: &mut Vec<Cell>) {
    let excerpt = match row.get(DETAIL_COLUMN) {
        Some(Cell::Text(json)) => DetailExcerpt::of(json),
        _ => DetailExcerpt::default(),
    };
    let duration = excerpt.duration_us.and_then(|micros| i64::try_from(micros).ok());
    row.push(duration.map_or(Cell::Null, Cell::Integer));
    row.push(Cell::Integer(excerpt.is_counted.into()));
    row.push(Cell::Integer(CHAIN));
}
