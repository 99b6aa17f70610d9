//! Claims, counters, quotas and labels.
//!
//! The functions here take a transaction that holds the [`locks_for`] the claims. The ledger's
//! writer calls them for the calls that have a `started` entry, and the trait's methods for the rest.

use std::collections::BTreeMap;

use async_trait::async_trait;
use toolgate_core::micros;
use toolgate_policy::{Counter, Labels, QuotaCharge};

use super::connection::{Connection, Transaction, pipelined};
use super::locks::AdvisoryLock;
use super::{Postgres, approvals, ledger};
use crate::admission::Grounds;
use crate::backend::Admissions;
use crate::counters::Counters;
use crate::error::Result;
use crate::labels::{ALL_RUNS, Gathering, LabelQuery, LabelRow};
use crate::loops::{BegunRuns, LoopUpdate};
use crate::quotas::Quotas;
use crate::{AdmitOutcome, Charge, Claims, EarlierCall, RepeatKey, clock};

#[async_trait]
impl Admissions for Postgres {
    async fn spend(&self, all: Vec<Claims>) -> Result<Vec<AdmitOutcome>> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&Vec::from_iter(all.iter().flat_map(locks_for))).await?;
        let mut spending = Spending::load(&transaction, &Vec::from_iter(&all)).await?;
        let mut outcomes = Vec::new();
        for claims in &all {
            outcomes.push(AdmitOutcome::of_read(spending.spend(&transaction, claims).await?));
        }
        spending.store(&transaction).await?;
        transaction.commit().await?;
        Ok(outcomes)
    }

    async fn refund(&self, claims: Claims) -> Result<()> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&locks_for(&claims)).await?;
        refund(&transaction, &claims).await?;
        transaction.commit().await
    }

    async fn quotas(&self, charges: Vec<QuotaCharge>) -> Result<Quotas> {
        let mut quotas = Quotas::default();
        load_quotas(&*self.server.for_call().await?, &charges, &mut quotas).await?;
        Ok(quotas)
    }

    async fn update_loops(&self, updates: Vec<LoopUpdate>) -> Result<Vec<BegunRuns>> {
        let keys = Vec::from_iter(updates.iter().flat_map(LoopUpdate::keys));
        let locks = Vec::from_iter(keys.iter().copied().map(AdvisoryLock::Counter));
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&locks).await?;
        let mut counters = load_counters(&transaction, &keys).await?;
        let now = clock::now();
        let begun = updates.iter().map(|update| update.apply(&mut counters, now)).collect();
        store_counters(&transaction, &counters).await?;
        transaction.commit().await?;
        Ok(begun)
    }

    async fn earlier_call(&self, key: &RepeatKey) -> Result<Option<EarlierCall>> {
        let connection = self.server.for_call().await?;
        ledger::repeats::earlier_call(&connection, key, &self.me, clock::now()).await
    }

    async fn labels(&self, queries: Vec<LabelQuery>) -> Result<Vec<Labels>> {
        read_labels(&*self.server.for_call().await?, &queries).await
    }

    async fn gather_labels(&self, gathering: Gathering) -> Result<()> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Principal(&gathering.principal)]).await?;
        gather(&transaction, &[&gathering]).await?;
        transaction.commit().await
    }
}

pub fn locks_for(claims: &Claims) -> Vec<AdvisoryLock<'_>> {
    let quotas = claims.quotas.iter().map(|charge| charge.key.as_str());
    let counters = claims.charges.iter().flat_map(Charge::keys).chain(quotas);
    let mut locks = Vec::from_iter(counters.map(AdvisoryLock::Counter));
    if claims.involves_labels() {
        locks.push(AdvisoryLock::Principal(&claims.principal));
    }
    if let Some(approval) = &claims.approval {
        locks.push(AdvisoryLock::Approval(&approval.id));
    }
    locks
}

/// The claims of several calls, decided one after another. What they rest on is read once for all,
/// and what they change is written once, so that most need no request of their own.
pub struct Spending {
    counters: Counters,
    /// By principal and run.
    labels: BTreeMap<(String, String), Labels>,
    gathered: Vec<Gathering>,
}

impl Spending {
    pub async fn load(transaction: &Transaction<'_>, all: &[&Claims]) -> Result<Self> {
        let keys = Vec::from_iter(all.iter().flat_map(|claims| keys_of(&claims.charges)));
        let mut counters = load_counters(transaction, &keys).await?;
        let quotas = Vec::from_iter(all.iter().flat_map(|claims| claims.quotas.iter().cloned()));
        load_quotas(transaction, &quotas, &mut counters.quotas).await?;
        let queries = Vec::from_iter(all.iter().filter_map(|claims| claims.label_query()));
        let found = read_labels(transaction, &queries).await?;
        let runs = queries.into_iter().map(|query| (query.principal, query.run));
        Ok(Self { counters, labels: runs.zip(found).collect(), gathered: Vec::new() })
    }

    /// Decides claims that were among those loaded. A refusal has changed nothing.
    pub async fn spend(
        &mut self,
        transaction: &Transaction<'_>,
        claims: &Claims,
    ) -> Result<Result<(), AdmitOutcome>> {
        let mut grounds = Grounds::default();
        if let Some(query) = claims.label_query() {
            grounds.labels = self.labels.get(&(query.principal, query.run)).cloned();
        }
        if let Some(approval) = &claims.approval {
            grounds.approval = approvals::find_for_update(transaction, &approval.id).await?;
        }
        if let Err(refusal) = claims.decide(&grounds, &mut self.counters, clock::now()) {
            return Ok(Err(refusal));
        }
        if let Some(approval) = claims.single_use_approval() {
            approvals::set_spent(transaction, approval, true).await?;
        }
        if let Some(gathering) = claims.gathering() {
            for ((principal, run), labels) in &mut self.labels {
                if *principal == gathering.principal {
                    gathering.add_to(labels, run);
                }
            }
            self.gathered.push(gathering);
        }
        Ok(Ok(()))
    }

    pub async fn store(self, transaction: &Transaction<'_>) -> Result<()> {
        gather(transaction, &Vec::from_iter(&self.gathered)).await?;
        store_counters(transaction, &self.counters).await
    }
}

pub async fn refund(transaction: &Transaction<'_>, claims: &Claims) -> Result<()> {
    if let Some(approval) = claims.single_use_approval() {
        approvals::set_spent(transaction, approval, false).await?;
    }
    let mut counters = load_counters(transaction, &keys_of(&claims.charges)).await?;
    counters.refund(&claims.charges);
    load_quotas(transaction, &claims.quotas, &mut counters.quotas).await?;
    counters.quotas.refund(&claims.quotas, clock::now());
    store_counters(transaction, &counters).await
}

fn keys_of(charges: &[Charge]) -> Vec<&str> {
    charges.iter().flat_map(Charge::keys).collect()
}

async fn load_counters(transaction: &Transaction<'_>, keys: &[&str]) -> Result<Counters> {
    let mut counters = Counters::default();
    if keys.is_empty() {
        return Ok(counters);
    }
    let sql = "SELECT key, count, mark, expires_at FROM counters WHERE key = ANY ($1)";
    for row in transaction.rows(sql, &[&keys]).await? {
        let counter = Counter { count: row.get(1)?, mark: row.get(2)?, expires_at: row.get(3)? };
        counters.load(row.get(0)?, counter);
    }
    Ok(counters)
}

/// Adds to `quotas` those that it lacks. The others may have been charged in this transaction.
async fn load_quotas(
    connection: &Connection,
    charges: &[QuotaCharge],
    quotas: &mut Quotas,
) -> Result<()> {
    let keys = quotas.missing(charges);
    if keys.is_empty() {
        return Ok(());
    }
    let sql = "SELECT key, spending FROM quotas WHERE key = ANY ($1)";
    for row in connection.rows(sql, &[&keys]).await? {
        quotas.load(row.get(0)?, &row.get::<String>(1)?)?;
    }
    Ok(())
}

async fn store_quotas(transaction: &Transaction<'_>, quotas: &Quotas) -> Result<()> {
    let rows = quotas.changed()?;
    if rows.is_empty() {
        return Ok(());
    }
    let keys = Vec::from_iter(rows.iter().map(|row| row.key));
    let spendings = Vec::from_iter(rows.iter().map(|row| row.spending.as_str()));
    let expiries = Vec::from_iter(rows.iter().map(|row| row.expires_at));
    let sql = "INSERT INTO quotas SELECT * FROM unnest($1::TEXT[], $2::TEXT[], $3::BIGINT[])
        ON CONFLICT (key) DO UPDATE SET spending = excluded.spending,
            expires_at = greatest(quotas.expires_at, excluded.expires_at)";
    transaction.run(sql, &[&keys, &spendings, &expiries]).await?;
    Ok(())
}

async fn store_counters(transaction: &Transaction<'_>, counters: &Counters) -> Result<()> {
    store_quotas(transaction, &counters.quotas).await?;
    let (keys, changed): (Vec<&str>, Vec<Counter>) = counters.changed().unzip();
    if keys.is_empty() {
        return Ok(());
    }
    let counts = Vec::from_iter(changed.iter().map(|counter| counter.count));
    let marks = Vec::from_iter(changed.iter().map(|counter| counter.mark));
    let expiries = Vec::from_iter(changed.iter().map(|counter| counter.expires_at));
    let sql = "INSERT INTO counters
        SELECT * FROM unnest($1::TEXT[], $2::BIGINT[], $3::BIGINT[], $4::BIGINT[])
        ON CONFLICT (key) DO UPDATE
        SET count = excluded.count, mark = excluded.mark, expires_at = excluded.expires_at";
    transaction.run(sql, &[&keys, &counts, &marks, &expiries]).await?;
    Ok(())
}

async fn read_labels(connection: &Connection, queries: &[LabelQuery]) -> Result<Vec<Labels>> {
    pipelined(queries.iter().map(|query| read_labels_of(connection, query)).collect()).await
}

async fn read_labels_of(connection: &Connection, query: &LabelQuery) -> Result<Labels> {
    let sql = "SELECT run, label FROM labels
        WHERE principal = $1 AND run IN ($2, $3) AND since < $4 AND expires_at > $5";
    let LabelQuery { principal, run, gathered_before, alive_at } = query;
    let mut labels = Labels::default();
    for row in connection.rows(sql, &[principal, run, &ALL_RUNS, gathered_before, alive_at]).await?
    {
        query.add_row(&mut labels, &row.get::<String>(0)?, row.get(1)?);
    }
    Ok(labels)
}

pub async fn gather(transaction: &Transaction<'_>, gatherings: &[&Gathering]) -> Result<()> {
    let now = clock::now();
    let mut writes = Vec::new();
    for gathering in gatherings {
        let rows = gathering.rows(now).into_iter();
        writes.extend(rows.map(|row| write_label(transaction, gathering, row, now)));
    }
    pipelined(writes).await.map(drop)
}

async fn write_label(
    transaction: &Transaction<'_>,
    gathering: &Gathering,
    LabelRow { run, label, expires_at }: LabelRow<'_>,
    now: i64,
) -> Result<u64> {
    let sql = "INSERT INTO labels VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (principal, run, label) DO UPDATE
        SET since = CASE WHEN labels.expires_at > $6 THEN labels.since ELSE $4 END,
            expires_at = $5";
    let since = micros(gathering.since);
    let principal = &gathering.principal;
    transaction.run(sql, &[principal, &run, &label.as_ref(), &since, &expires_at, &now]).await
}
