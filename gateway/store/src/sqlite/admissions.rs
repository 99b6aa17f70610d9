//! Claims, counters, quotas and labels in `governance.db`.

use async_trait::async_trait;
use rusqlite::{Connection, Row};
use toolgate_policy::{Counter, Labels, QuotaCharge};

use super::governance::Durability;
use super::statements::Statements;
use super::{Sqlite, approvals, ledger};
use crate::admission::Grounds;
use crate::backend::Admissions;
use crate::counters::Counters;
use crate::error::Result;
use crate::labels::{ALL_RUNS, Gathering, LabelQuery, LabelRow};
use crate::loops::{BegunRuns, LoopUpdate};
use crate::quotas::{QuotaRow, Quotas};
use crate::{AdmitOutcome, Charge, Claims, EarlierCall, RepeatKey, clock};

#[async_trait]
impl Admissions for Sqlite {
    async fn spend(&self, all: Vec<Claims>) -> Result<Vec<AdmitOutcome>> {
        // A read does not wait for a sync on account of a quota.
        let durability = durability_if(all.iter().any(|it| it.single_use_approval().is_some()));
        let spend_all = move |db: &Connection, now| {
            let outcome = |claims| Ok(AdmitOutcome::of_read(spend(db, claims, now)?));
            all.iter().map(outcome).collect()
        };
        self.governance.write(durability, spend_all).await
    }

    async fn refund(&self, claims: Claims) -> Result<()> {
        let refund = move |db: &Connection, now| {
            if let Some(approval) = claims.single_use_approval() {
                approvals::set_spent(db, approval, false)?;
            }
            let mut counters = load_counters(db, claims.charges.iter().flat_map(Charge::keys))?;
            counters.refund(&claims.charges);
            counters.quotas = load_quotas(db, &claims.quotas)?;
            counters.quotas.refund(&claims.quotas, now);
            store_counters(db, &counters)
        };
        self.governance.write(Durability::Written, refund).await
    }

    async fn quotas(&self, charges: Vec<QuotaCharge>) -> Result<Quotas> {
        self.governance.read(move |db, _| load_quotas(db, &charges)).await
    }

    async fn update_loops(&self, updates: Vec<LoopUpdate>) -> Result<Vec<BegunRuns>> {
        let update = move |db: &Connection, now| {
            let mut counters = load_counters(db, updates.iter().flat_map(LoopUpdate::keys))?;
            let begun = updates.iter().map(|update| update.apply(&mut counters, now)).collect();
            store_counters(db, &counters)?;
            Ok(begun)
        };
        self.governance.write(Durability::Written, update).await
    }

    async fn earlier_call(&self, key: &RepeatKey) -> Result<Option<EarlierCall>> {
        let key = key.clone();
        self.look_up(move |db| ledger::repeats::earlier_call(db, &key, clock::now())).await
    }

    async fn labels(&self, queries: Vec<LabelQuery>) -> Result<Vec<Labels>> {
        let read = move |db: &Connection, _| queries.iter().map(|it| read_labels(db, it)).collect();
        self.governance.read(read).await
    }

    async fn gather_labels(&self, gathering: Gathering) -> Result<()> {
        self.governance.write(Durability::Written, move |db, now| gather(db, &gathering, now)).await
    }
}

/// For a call with a `started` entry. A power cut must not bring back a used approval, nor what a
/// write has taken from a quota.
pub fn durability_of(claims: &Claims) -> Durability {
    durability_if(claims.single_use_approval().is_some() || !claims.quotas.is_empty())
}

fn durability_if(must_outlast_power_cut: bool) -> Durability {
    if must_outlast_power_cut { Durability::Synced } else { Durability::Written }
}

/// Decides the claims, and stores them if they hold. A refusal has written nothing.
pub fn spend(db: &Connection, claims: &Claims, now: i64) -> Result<Result<(), AdmitOutcome>> {
    let mut grounds = Grounds::default();
    if let Some(query) = claims.label_query() {
        grounds.labels = Some(read_labels(db, &query)?);
    }
    if let Some(approval) = &claims.approval {
        grounds.approval = approvals::find(db, &approval.id, now)?;
    }
    let mut counters = load_counters(db, claims.charges.iter().flat_map(Charge::keys))?;
    counters.quotas = load_quotas(db, &claims.quotas)?;
    if let Err(refusal) = claims.decide(&grounds, &mut counters, now) {
        return Ok(Err(refusal));
    }
    if let Some(approval) = claims.single_use_approval() {
        approvals::set_spent(db, approval, true)?;
    }
    if let Some(gathering) = claims.gathering() {
        gather(db, &gathering, now)?;
    }
    store_counters(db, &counters)?;
    Ok(Ok(()))
}

pub fn all_counters(db: &Connection) -> Result<Vec<(String, Counter)>> {
    let sql = "SELECT count, mark, expires_at, key FROM counters";
    db.rows(sql, [], |row| Ok((row.get(3)?, read_counter(row)?)))
}

fn load_counters<'a>(db: &Connection, keys: impl Iterator<Item = &'a str>) -> Result<Counters> {
    let sql = "SELECT count, mark, expires_at FROM counters WHERE key = ?1";
    let mut counters = Counters::default();
    for key in keys {
        if let Some(counter) = db.row(sql, [key], read_counter)? {
            counters.load(key.to_owned(), counter);
        }
    }
    Ok(counters)
}

fn load_quotas(db: &Connection, charges: &[QuotaCharge]) -> Result<Quotas> {
    let mut quotas = Quotas::default();
    for QuotaCharge { key, .. } in charges {
        if let Some(json) =
            db.value::<String>("SELECT spending FROM quotas WHERE key = ?1", [key])?
        {
            quotas.load(key.clone(), &json)?;
        }
    }
    Ok(quotas)
}

fn read_counter(row: &Row<'_>) -> Result<Counter> {
    Ok(Counter { count: row.get(0)?, mark: row.get(1)?, expires_at: row.get(2)? })
}

fn store_counters(db: &Connection, counters: &Counters) -> Result<()> {
    let sql = "INSERT INTO counters VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (key) DO UPDATE SET count = ?2, mark = ?3, expires_at = ?4";
    for (key, Counter { count, mark, expires_at }) in counters.changed() {
        db.run(sql, (key, count, mark, expires_at))?;
    }
    let sql = "INSERT INTO quotas VALUES (?1, ?2, ?3)
        ON CONFLICT (key) DO UPDATE SET spending = ?2, expires_at = max(expires_at, ?3)";
    for QuotaRow { key, spending, expires_at } in counters.quotas.changed()? {
        db.run(sql, (key, spending, expires_at))?;
    }
    Ok(())
}

fn read_labels(db: &Connection, query: &LabelQuery) -> Result<Labels> {
    // With `IN`, SQLite would build a table of the two runs each time.
    let sql = "SELECT run, label FROM labels
        WHERE principal = ?1 AND run = ?2 AND since < ?4 AND expires_at > ?5
        UNION ALL SELECT run, label FROM labels
        WHERE principal = ?1 AND run = ?3 AND since < ?4 AND expires_at > ?5";
    let LabelQuery { principal, run, gathered_before, alive_at } = query;
    let mut labels = Labels::default();
    db.rows(sql, (principal, run, ALL_RUNS, gathered_before, alive_at), |row| {
        query.add_row(&mut labels, &row.get::<_, String>(0)?, row.get(1)?);
        Ok(())
    })?;
    Ok(labels)
}

pub fn gather(db: &Connection, gathering: &Gathering, now: i64) -> Result<()> {
    // A busy run would write its rows anew for each call, so they are renewed once a second.
    let sql = "INSERT INTO labels VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT (principal, run, label) DO UPDATE
        SET since = CASE WHEN expires_at > ?6 THEN since ELSE ?4 END, expires_at = ?5
        WHERE ?5 > expires_at + 1000000";
    let since = toolgate_core::micros(gathering.since);
    for LabelRow { run, label, expires_at } in gathering.rows(now) {
        db.run(sql, (&gathering.principal, run, &*label, since, expires_at, now))?;
    }
    Ok(())
}
