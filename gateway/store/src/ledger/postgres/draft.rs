//! A transaction's entries, gathered so that one statement writes them all.

use rusqlite::types::{Value, ValueRef};
use toolgate_core::CallRecord;

use crate::StoreError;
use crate::error::Outcome;
use crate::ledger::chain::Hash;
use crate::ledger::repeats;
use crate::postgres::{Connection, owned};

const FIRST_FREE: &str = "SELECT chain, seq, hash, now_us() FROM (
    SELECT * FROM chains WHERE chain > 0 ORDER BY chain LIMIT 1 FOR UPDATE SKIP LOCKED) held";
const WHEN_FREE: &str = "SELECT chain, seq, hash, now_us() FROM (
    SELECT * FROM chains WHERE chain = 1 + pg_backend_pid() % 64 FOR UPDATE) held";
/// A replica that was taken for dead can still bring a call's true outcome, which ends the doubt.
const WRITE: &str = "
    WITH new AS (
        SELECT * FROM unnest(
            ?1::BIGINT[], ?2::TEXT[], ?3::TEXT[], ?4::BIGINT[], ?5::TEXT[], ?6::BIGINT[], ?7::TEXT[], ?8::BIGINT[], ?9::TEXT[], ?10::TEXT[],
            ?11::TEXT[], ?12::TEXT[], ?13::TEXT[], ?14::TEXT[], ?15::TEXT[], ?16::BYTEA[], ?17::BIGINT[], ?18::BOOLEAN[], ?19::TEXT[], ?20::BOOLEAN[]
        ) AS given (
            seq, kind, owner, written_at, id, started_at, run, step, principal, client,
            tool, state, code, arguments, detail, hash, duration_us, is_resolved, fingerprint, closes
        )
    ), added AS (
        INSERT INTO entries SELECT seq, kind, owner, written_at, id, started_at, run, step, principal, client,
            tool, state, code, arguments, detail, hash, duration_us, is_resolved, ?21::BIGINT FROM new
    ), opened AS (
        INSERT INTO open_calls SELECT id, owner, fingerprint FROM new WHERE state = 'started'
    ), closed AS (
        DELETE FROM open_calls WHERE id = ANY (ARRAY (SELECT id FROM new WHERE closes))
    ), known AS (
        DELETE FROM doubts WHERE id = ANY (ARRAY (SELECT id FROM new WHERE closes AND state <> 'uncertain'))
    )
    UPDATE chains SET seq = ?22, hash = ?23 WHERE chain = ?21";

pub struct Draft<'a> {
    connection: &'a Connection,
    chain: i64,
    rows: Vec<Vec<Value>>,
}

impl<'a> Draft<'a> {
    /// Takes a chain for this transaction. Also returns its last entry, that one's hash, and the database's time.
    pub fn begin(connection: &'a Connection) -> Outcome<(Self, (i64, Hash, i64))> {
        let take = |sql| {
            connection
                .db()
                .row(sql, &[], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?))))
        };
        let taken = take(FIRST_FREE).transpose().or_else(|| take(WHEN_FREE).transpose());
        let (chain, end) = taken
            .ok_or_else(|| StoreError::Postgres("has lost rows of its table `chains`".into()))??;
        Ok((Self { connection, chain, rows: Vec::new() }, end))
    }

    pub fn add<'v>(
        &mut self,
        columns: impl Iterator<Item = ValueRef<'v>>,
        call: Option<&CallRecord>,
    ) {
        let further = [
            call.and_then(|call| i64::try_from(call.detail.duration_us?).ok()).into(),
            call.is_some_and(|call| call.detail.resolution.is_some()).into(),
            call.and_then(repeats::fingerprint).cloned().into(),
            call.is_some_and(|call| call.step.is_some()).into(),
        ];
        self.rows.push(columns.map(owned).chain(further).collect());
    }

    /// `seq` and `hash` are those of the last entry.
    pub fn flush(&mut self, seq: i64, hash: &Hash) -> Outcome<()> {
        match std::mem::take(&mut self.rows) {
            rows if rows.is_empty() => Ok(()),
            rows => self.connection.spread(WRITE, &rows, &[&self.chain, &seq, hash]).map(drop),
        }
    }
}
