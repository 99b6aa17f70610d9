//! Adds entries to the end of a chain. They are gathered, so that one statement writes them all.

use toolgate_core::{CallRecord, Event, cpu_bound};

use super::columns::{self, Arrays};
use super::{LAST_CHAIN, find_call, repeats};
use crate::Settlement;
use crate::client_calls::owner_of;
use crate::error::{Result, StoreError};
use crate::ledger::chain::{ChainEnd, Column, Entry};
use crate::ledger::recovery::end_orphan;
use crate::ledger::repeats::{OpenCallChange, fingerprint};
use crate::postgres::connection::{Connection, Row, Transaction};

const TAKE_FREE_CHAIN: &str = "SELECT chain, seq, hash, now_us() FROM (
    SELECT * FROM chains WHERE chain > 0 ORDER BY chain LIMIT 1 FOR UPDATE SKIP LOCKED) held";
const WAIT_FOR_CHAIN: &str = "SELECT chain, seq, hash, now_us() FROM (
    SELECT * FROM chains WHERE chain = 1 + pg_backend_pid() % $1::BIGINT FOR UPDATE) held";

/// Writes entries, keeps `open_calls`, and moves the chain's end. A replica that was taken for dead
/// can still bring a call's true outcome, which also ends the doubt about it.
const WRITE: &str = "
    WITH new AS (
        SELECT * FROM unnest(
            $1::BIGINT[], $2::TEXT[], $3::TEXT[], $4::BIGINT[], $5::TEXT[], $6::BIGINT[],
            $7::TEXT[], $8::BIGINT[], $9::TEXT[], $10::TEXT[], $11::TEXT[], $12::TEXT[],
            $13::TEXT[], $14::TEXT[], $15::TEXT[], $16::BYTEA[], $17::BIGINT[], $18::BOOLEAN[],
            $19::TEXT[], $20::BOOLEAN[], $21::BOOLEAN[], $22::TEXT[]
        ) AS given (
            seq, kind, owner, written_at, id, started_at,
            run, step, principal, client, tool, state,
            code, arguments, detail, hash, duration_us, is_resolved,
            fingerprint, opens, closes, client_owner
        )
    ), added AS (
        INSERT INTO entries
        SELECT seq, kind, owner, written_at, id, started_at, run, step, principal, client, tool,
            state, code, arguments, detail, hash, duration_us, is_resolved, $23::BIGINT
        FROM new
    ), opened AS (
        INSERT INTO open_calls
        SELECT id, coalesce(client_owner, owner), fingerprint FROM new WHERE opens
    ), closed AS (
        DELETE FROM open_calls WHERE id = ANY (ARRAY (SELECT id FROM new WHERE closes))
    ), known AS (
        DELETE FROM doubts
        WHERE id = ANY (ARRAY (SELECT id FROM new WHERE closes AND state <> 'uncertain'))
    )
    UPDATE chains SET seq = $24, hash = $25 WHERE chain = $23";

/// Holds one chain until its transaction ends. Call [`flush`](Self::flush) before the commit.
pub struct Appender<'a> {
    connection: &'a Connection,
    chain: i64,
    end: ChainEnd<'a>,
    unwritten: Vec<Entry<'a>>,
}

impl<'a> Appender<'a> {
    /// `owner` is the process that the entries will name.
    pub async fn new(transaction: &'a Transaction<'_>, owner: &'a str) -> Result<Self> {
        let row = take_chain(transaction).await?;
        let end =
            ChainEnd { seq: row.get(1)?, hash: columns::hash(&row, 2)?, owner, now: row.get(3)? };
        Ok(Self { connection: transaction, chain: row.get(0)?, end, unwritten: Vec::new() })
    }

    /// The time of this transaction's entries, by the server's clock.
    pub fn now(&self) -> i64 {
        self.end.now
    }

    pub async fn append_call(&mut self, call: &'a CallRecord, step: i64) -> Result<()> {
        let entry = cpu_bound(call.weight(), || self.end.add_call(call, step));
        self.unwritten.push(entry);
        repeats::apply_effects(self.connection, call, self.end.now).await
    }

    pub fn append_event(&mut self, event: &'a Event) {
        self.unwritten.push(self.end.add_event(event));
    }

    /// Returns the calls that it settled.
    pub async fn settle(&mut self, settlement: &Settlement) -> Result<Vec<String>> {
        // The entry that it settles may be among them.
        self.flush().await?;
        let ids = settlement.calls(repeats::lift_doubt(self.connection, &settlement.id).await?);
        for id in &ids {
            if let Some(latest) = find_call(self.connection, id).await? {
                self.append_again(&settlement.apply(latest)).await?;
            }
        }
        Ok(ids)
    }

    /// Gives the call a new entry at once, if it is still in doubt.
    pub async fn carry_over(&mut self, id: &str) -> Result<()> {
        self.flush().await?;
        let sql = "SELECT id FROM doubts WHERE id = $1 FOR UPDATE";
        if self.connection.row(sql, &[&id]).await?.is_some()
            && let Some(mut call) = find_call(self.connection, id).await?
        {
            let entry = self.end.carry_over(&mut call);
            self.write(&[entry]).await?;
        }
        Ok(())
    }

    /// Ends the calls that the `dead` process left `started`.
    pub async fn settle_calls_of(&mut self, dead: &str) -> Result<()> {
        let sql = "SELECT id FROM open_calls WHERE owner = $1";
        for id in self.connection.column::<String>(sql, &[&dead]).await? {
            match end_orphan(find_call(self.connection, &id).await?) {
                Some(ended) => self.append_again(&ended).await?,
                None => drop(repeats::close_call(self.connection, &id).await?),
            }
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        let entries = std::mem::take(&mut self.unwritten);
        self.write(&entries).await
    }

    /// Writes at once a further entry of a call that was read from the ledger, and so has its step.
    async fn append_again(&mut self, call: &CallRecord) -> Result<()> {
        self.flush().await?;
        let entry = self.end.add_call(call, call.step.unwrap_or(0));
        repeats::apply_effects(self.connection, call, self.end.now).await?;
        self.write(&[entry]).await
    }

    /// `entries` must be the last that were added to the chain.
    async fn write(&self, entries: &[Entry<'_>]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let owners = Vec::from_iter(entries.iter().map(|entry| entry.call().and_then(owner_of)));
        let mut arrays = Arrays::default();
        for entry in entries {
            let stored = entry.columns().into_iter().chain([Column::Blob(&entry.hash)]);
            arrays.add_row(stored.chain(derived_columns(entry.call())));
        }
        let hash = self.end.hash.as_slice();
        let mut params = arrays.params();
        params.push(&owners);
        params.push(&self.chain);
        params.push(&self.end.seq);
        params.push(&hash);
        self.connection.run(WRITE, &params).await?;
        Ok(())
    }
}

async fn take_chain(connection: &Connection) -> Result<Row> {
    if let Some(free) = connection.row(TAKE_FREE_CHAIN, &[]).await? {
        return Ok(free);
    }
    let taken = connection.row(WAIT_FOR_CHAIN, &[&LAST_CHAIN]).await?;
    taken.ok_or_else(|| StoreError::Postgres("has lost rows of its table `chains`".into()))
}

/// The columns of [`WRITE`] from `duration_us` to `closes`.
fn derived_columns(call: Option<&CallRecord>) -> [Column<'_>; 5] {
    let flag = |is_set: bool| Column::Integer(is_set.into());
    let duration = call.and_then(|call| i64::try_from(call.detail.duration_us?).ok());
    let change = call.and_then(OpenCallChange::of);
    [
        duration.map_or(Column::Null, Column::Integer),
        flag(call.is_some_and(|call| call.detail.resolution.is_some() || call.detail.carried_over)),
        call.and_then(fingerprint).map_or(Column::Null, |hash| Column::Text(hash.as_bytes())),
        flag(change == Some(OpenCallChange::Open)),
        flag(change == Some(OpenCallChange::Close)),
    ]
}
