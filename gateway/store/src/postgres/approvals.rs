//! The table `approvals`.

use std::time::Duration;

use async_trait::async_trait;
use toolgate_core::{from_micros, micros};
use toolgate_policy::GrantLimit;

use super::Postgres;
use super::connection::{Connection, Param, Row, Transaction};
use super::locks::AdvisoryLock;
use crate::approvals::{LISTED_BYTES, NewRuling, OpenRequests, PAGE_BYTES, PageStart};
use crate::backend::ApprovalStore;
use crate::error::Result;
use crate::{
    Approval, ApprovalRequest, Decided, ListedApproval, RequestOutcome, Ruling, RulingRefusal,
    clock,
};

/// What [`read`] takes.
const COLUMNS: &str = "id, principal, run, tool, schema_hash, call_hash, rules, operator, reason,
    nonce, requested_at, expires_at, ruling, decided_by, by_user, spent, detail";
/// The row with the id `$1`, unless it has expired by `$2`.
const WITH_ID: &str = "FROM approvals WHERE id = $1 AND expires_at > $2";

#[async_trait]
impl ApprovalStore for Postgres {
    async fn request_approval(
        &self,
        request: &ApprovalRequest,
        arguments: String,
        lifetime: Duration,
    ) -> Result<RequestOutcome> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Principal(&request.principal)]).await?;
        let outcome = find_or_open(&transaction, request, &arguments, lifetime).await?;
        transaction.commit().await?;
        Ok(outcome)
    }

    async fn approval_for(&self, request: &ApprovalRequest) -> Result<Option<Approval>> {
        find_for(&*self.server.for_call().await?, request).await
    }

    async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        let sql = format!("SELECT {COLUMNS} {WITH_ID}");
        let row = self.server.for_call().await?.row(&sql, &[&id, &clock::now()]).await?;
        row.as_ref().map(read).transpose()
    }

    async fn approvals(&self, all: bool, start: PageStart) -> Result<Vec<ListedApproval>> {
        let sql = format!(
            "SELECT {COLUMNS}, arguments FROM (
                SELECT *, sum(octet_length(arguments) + {LISTED_BYTES}) OVER (
                    ORDER BY requested_at, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ) AS bytes_before
                FROM approvals
                WHERE NOT spent AND expires_at > $1 AND ($2 OR ruling IS NULL)
                  AND (requested_at, id) > ($3, $4)
             ) listed WHERE coalesce(bytes_before, 0) < {PAGE_BYTES} ORDER BY requested_at, id"
        );
        let params: &[Param<'_>] = &[&clock::now(), &all, &start.requested_at, &start.id];
        let rows = self.server.for_call().await?.rows(&sql, params).await?;
        let listed = |row| Ok(ListedApproval { approval: read(row)?, arguments: row.get(17)? });
        rows.iter().map(listed).collect()
    }

    async fn wide_approvals(&self, principal: &str) -> Result<Vec<Approval>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM approvals
             WHERE principal = $1 AND NOT spent AND ruling IN ('run', 'time') AND expires_at > $2"
        );
        let rows = self.server.for_call().await?.rows(&sql, &[&principal, &clock::now()]).await?;
        rows.iter().map(read).collect()
    }

    async fn count_open_approvals(&self) -> Result<i64> {
        let sql = "SELECT count(*) FROM approvals
            WHERE NOT spent AND ruling IS NULL AND expires_at > $1";
        self.server.for_call().await?.scalar(sql, &[&clock::now()]).await
    }

    async fn decide_approval(&self, decision: NewRuling) -> Result<Result<Decided, RulingRefusal>> {
        let request = self.approval(&decision.id).await?.map(|stored| stored.ask);
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        let mut rows = Vec::new();
        if let Some(request) = request.filter(|_| decision.is_wide()) {
            // No request is opened meanwhile, and two grants do not wait for each other's rows.
            transaction.lock(&[AdvisoryLock::Principal(&request.principal)]).await?;
            rows = in_force_for(&transaction, &request, "AND ruling IS NULL FOR UPDATE").await?;
        }
        let stored = find_for_update(&transaction, &decision.id).await?;
        let outcome = decision.apply(stored, rows, clock::now());
        if let Ok(decided) = &outcome {
            for approval in decided.rows() {
                update(&transaction, approval).await?;
            }
        }
        transaction.commit().await?;
        Ok(outcome)
    }

    async fn spend_approval(&self, id: &str, ruling: Option<Ruling>) -> Result<()> {
        let sql =
            "UPDATE approvals SET spent = TRUE WHERE id = $1 AND ruling IS NOT DISTINCT FROM $2";
        self.server.for_call().await?.run(sql, &[&id, &ruling.map(Ruling::stored)]).await?;
        Ok(())
    }

    async fn remove_approvals_of(&self, principal: &str) -> Result<Vec<Approval>> {
        let sql = format!(
            "DELETE FROM approvals WHERE principal = $1 AND expires_at > $2 RETURNING {COLUMNS}"
        );
        let rows = self.server.for_call().await?.rows(&sql, &[&principal, &clock::now()]).await?;
        rows.iter().map(read).collect()
    }
}

/// The row with this id, unless it has expired. It stays as it is until the transaction ends.
pub async fn find_for_update(transaction: &Transaction<'_>, id: &str) -> Result<Option<Approval>> {
    let sql = format!("SELECT {COLUMNS} {WITH_ID} FOR UPDATE");
    let row = transaction.row(&sql, &[&id, &clock::now()]).await?;
    row.as_ref().map(read).transpose()
}

/// Spends an approval or gives it back, if its ruling is still the same.
pub async fn set_spent(connection: &Connection, approval: &Approval, is_spent: bool) -> Result<()> {
    let sql = "UPDATE approvals SET spent = $3 WHERE id = $1 AND ruling = $2";
    let ruling = approval.ruling.map(Ruling::stored);
    connection.run(sql, &[&approval.id, &ruling, &is_spent]).await?;
    Ok(())
}

async fn find_or_open(
    transaction: &Transaction<'_>,
    request: &ApprovalRequest,
    arguments: &str,
    lifetime: Duration,
) -> Result<RequestOutcome> {
    if let Some(approval) = find_for(transaction, request).await? {
        return Ok(RequestOutcome::Found(approval));
    }
    let now = clock::now();
    let sql = "SELECT count(*), coalesce(sum(octet_length(arguments)), 0) FROM approvals
        WHERE principal = $1 AND NOT spent AND ruling IS NULL AND expires_at > $2";
    let row = transaction.one_row(sql, &[&request.principal, &now]).await?;
    let open = OpenRequests { count: row.get(0)?, bytes: row.get(1)? };
    let Some(approval) = request.open(open, lifetime, now)? else {
        return Ok(RequestOutcome::TooMany);
    };
    insert(transaction, &approval, arguments).await?;
    Ok(RequestOutcome::Opened(approval))
}

async fn find_for(connection: &Connection, request: &ApprovalRequest) -> Result<Option<Approval>> {
    Ok(request.choose(in_force_for(connection, request, "").await?, clock::now()))
}

/// The unspent and unexpired rows for the principal of `request` and its version of the tool.
/// `further` ends the statement.
async fn in_force_for(
    connection: &Connection,
    request: &ApprovalRequest,
    further: &str,
) -> Result<Vec<Approval>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM approvals
         WHERE principal = $1 AND tool = $2 AND NOT spent AND schema_hash = $3 AND expires_at > $4
         {further}"
    );
    let ApprovalRequest { principal, tool, schema_hash, .. } = request;
    let rows = connection.rows(&sql, &[principal, tool, schema_hash, &clock::now()]).await?;
    rows.iter().map(read).collect()
}

async fn update(connection: &Connection, approval: &Approval) -> Result<()> {
    let Approval { id, ruling, decided_by, by_user, expires_at, is_spent, .. } = approval;
    let sql = "UPDATE approvals
        SET ruling = $2, decided_by = $3, by_user = $4, expires_at = $5, spent = $6, detail = $7
        WHERE id = $1";
    let ruling = ruling.map(Ruling::stored);
    let detail = approval.stored_detail()?;
    let params: &[Param<'_>] =
        &[id, &ruling, decided_by, by_user, &micros(*expires_at), is_spent, &detail];
    connection.run(sql, params).await?;
    Ok(())
}

async fn insert(connection: &Connection, approval: &Approval, arguments: &str) -> Result<()> {
    let sql = "INSERT INTO approvals
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
            NULL, NULL, FALSE, FALSE, $14)";
    let request = &approval.ask;
    let params: &[Param<'_>] = &[
        &approval.id,
        &request.principal,
        &request.run,
        &request.tool,
        &request.schema_hash,
        &request.exact_hash,
        &request.stored_rules(),
        &request.needs_operator(),
        &request.reason,
        &arguments,
        &approval.nonce,
        &micros(approval.requested_at),
        &micros(approval.expires_at),
        &approval.stored_detail()?,
    ];
    connection.run(sql, params).await?;
    Ok(())
}

fn read(row: &Row) -> Result<Approval> {
    let ask = ApprovalRequest {
        principal: row.get(1)?,
        groups: Vec::new(),
        run: row.get(2)?,
        tool: row.get(3)?,
        schema_hash: row.get(4)?,
        exact_hash: row.get(5)?,
        rules: ApprovalRequest::rules_from_stored(row.get(6)?),
        terms: Vec::new(),
        approver: ApprovalRequest::approver_from_stored(row.get(7)?),
        max_grant: GrantLimit::default(),
        reason: row.get(8)?,
    };
    let expires_at = row.get(11)?;
    let ruling: Option<String> = row.get(12)?;
    let approval = Approval {
        id: row.get(0)?,
        ask,
        nonce: row.get(9)?,
        requested_at: from_micros(row.get(10)?),
        expires_at: from_micros(expires_at),
        ruling: ruling.map(|text| Ruling::from_stored(text, expires_at)).transpose()?,
        decided_by: row.get(13)?,
        is_authenticated: None,
        rejection_reason: None,
        answered_by: None,
        votes: Vec::new(),
        by_user: row.get(14)?,
        is_spent: row.get(15)?,
    };
    approval.with_detail(row.get(16)?)
}
