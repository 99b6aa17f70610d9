//! Claims, counters, quotas and labels.
//!
//! The functions here take a transaction that holds the [`locks_for`] the claims. The ledger's
//! writer calls them for a whole batch, and the trait's methods for one call.

use async_trait::async_trait;
use toolgate_core::micros;
use toolgate_policy::{Counter, Labels, QuotaCharge};

use super::connection::{Connection, Transaction};
use super::locks::AdvisoryLock;
use super::{Postgres, approvals, ledger};
use crate::admission::Grounds;
use crate::backend::Admissions;
use crate::counters::Counters;
use crate::error::Result;
use crate::labels::{ALL_RUNS, Gathering, LabelQuery, LabelRow};
use crate::quotas::Quotas;
use crate::{AdmitOutcome, Charge, Claims, EarlierCall, RepeatKey, clock};

#[async_trait]
impl Admissions for Postgres {
    async fn spend(&self, claims: Claims) -> Result<AdmitOutcome> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&locks_for(&claims)).await?;
        let mut counters = load_counters(&transaction, &keys_of(&claims.charges)).await?;
        let spent = spend(&transaction, &claims, &mut counters).await?;
        store_counters(&transaction, &counters).await?;
        transaction.commit().await?;
        Ok(match spent {
            Ok(()) => AdmitOutcome::Admitted { step: None },
            Err(refusal) => refusal,
        })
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

    async fn observe_outcome(&self, loops: Vec<Charge>, outcome: i64) -> Result<()> {
        let keys = keys_of(&loops);
        let locks = Vec::from_iter(keys.iter().copied().map(AdvisoryLock::Counter));
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&locks).await?;
        let mut counters = load_counters(&transaction, &keys).await?;
        counters.observe(&loops, outcome, clock::now());
        store_counters(&transaction, &counters).await?;
        transaction.commit().await
    }

    async fn earlier_call(&self, key: &RepeatKey) -> Result<Option<EarlierCall>> {
        let connection = self.server.for_call().await?;
        ledger::repeats::earlier_call(&connection, key, &self.me, clock::now()).await
    }

    async fn labels(&self, query: LabelQuery) -> Result<Labels> {
        read_labels(&*self.server.for_call().await?, &query).await
    }

    async fn gather_labels(&self, gathering: Gathering) -> Result<()> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Principal(&gathering.principal)]).await?;
        gather(&transaction, &gathering).await?;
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

/// Decides the claims, and stores them if they hold. A refusal has written nothing. Charges go to
/// `counters`, which the caller loads before and stores after. Its quotas are loaded here.
pub async fn spend(
    transaction: &Transaction<'_>,
    claims: &Claims,
    counters: &mut Counters,
) -> Result<Result<(), AdmitOutcome>> {
    let mut grounds = Grounds::default();
    if let Some(query) = claims.label_query() {
        grounds.labels = Some(read_labels(transaction, &query).await?);
    }
    if let Some(approval) = &claims.approval {
        grounds.approval = approvals::find_for_update(transaction, &approval.id).await?;
    }
    load_quotas(transaction, &claims.quotas, &mut counters.quotas).await?;
    if let Err(refusal) = claims.decide(&grounds, counters, clock::now()) {
        return Ok(Err(refusal));
    }
    if let Some(approval) = claims.single_use_approval() {
        approvals::set_spent(transaction, approval, true).await?;
    }
    if let Some(gathering) = claims.gathering() {
        gather(transaction, &gathering).await?;
    }
    Ok(Ok(()))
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

pub fn keys_of(charges: &[Charge]) -> Vec<&str> {
    charges.iter().flat_map(Charge::keys).collect()
}

pub async fn load_counters(transaction: &Transaction<'_>, keys: &[&str]) -> Result<Counters> {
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

pub async fn store_counters(transaction: &Transaction<'_>, counters: &Counters) -> Result<()> {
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

async fn read_labels(connection: &Connection, query: &LabelQuery) -> Result<Labels> {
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

pub async fn gather(transaction: &Transaction<'_>, gathering: &Gathering) -> Result<()> {
    let sql = "INSERT INTO labels VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (principal, run, label) DO UPDATE
        SET since = CASE WHEN labels.expires_at > $6 THEN labels.since ELSE $4 END,
            expires_at = $5";
    let now = clock::now();
    let since = micros(gathering.since);
    let principal = &gathering.principal;
    for LabelRow { run, label, expires_at } in gathering.rows(now) {
        transaction
            .run(sql, &[principal, &run, &label.as_ref(), &since, &expires_at, &now])
            .await?;
    }
    Ok(())
}
