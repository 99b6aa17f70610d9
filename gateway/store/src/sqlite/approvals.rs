//! The table `approvals` of `governance.db`.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, Row};
use toolgate_core::{from_micros, micros};
use toolgate_policy::GrantLimit;

use super::Sqlite;
use super::governance::Durability;
use super::statements::Statements;
use crate::approvals::{LISTED_BYTES, NewRuling, OpenRequests, PAGE_BYTES, PageStart};
use crate::backend::ApprovalStore;
use crate::error::Result;
use crate::{
    Approval, ApprovalRequest, Decided, ListedApproval, RequestOutcome, Ruling, RulingRefusal,
};

/// What [`read`] takes.
const COLUMNS: &str = "id, principal, run, tool, schema_hash, call_hash, rules, operator, reason,
    nonce, requested_at, expires_at, ruling, decided_by, by_user, spent, detail";

#[async_trait]
impl ApprovalStore for Sqlite {
    async fn request_approval(
        &self,
        request: &ApprovalRequest,
        arguments: String,
        lifetime: Duration,
    ) -> Result<RequestOutcome> {
        let request = request.clone();
        let find_or_open = move |db: &Connection, now| {
            if let Some(approval) = find_for(db, &request, now)? {
                return Ok(RequestOutcome::Found(approval));
            }
            let open = open_requests(db, &request.principal, now)?;
            let Some(approval) = request.open(open, lifetime, now)? else {
                return Ok(RequestOutcome::TooMany);
            };
            insert(db, &approval, &arguments)?;
            Ok(RequestOutcome::Opened(approval))
        };
        self.governance.write(Durability::Written, find_or_open).await
    }

    async fn approval_for(&self, request: &ApprovalRequest) -> Result<Option<Approval>> {
        let request = request.clone();
        self.governance.read(move |db, now| find_for(db, &request, now)).await
    }

    async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        let id = id.to_owned();
        self.governance.read(move |db, now| find(db, &id, now)).await
    }

    async fn approvals(&self, all: bool, start: PageStart) -> Result<Vec<ListedApproval>> {
        self.governance.read(move |db, now| read_page(db, all, &start, now)).await
    }

    async fn wide_approvals(&self, principal: &str) -> Result<Vec<Approval>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM approvals
             WHERE principal = ?1 AND NOT spent AND ruling IN ('run', 'time') AND expires_at > ?2"
        );
        let principal = principal.to_owned();
        self.governance.read(move |db, now| db.rows(&sql, (principal, now), read)).await
    }

    async fn count_open_approvals(&self) -> Result<i64> {
        let sql = "SELECT count(*) FROM approvals
            WHERE NOT spent AND ruling IS NULL AND expires_at > ?1";
        self.governance.read(|db, now| db.scalar(sql, [now])).await
    }

    async fn decide_approval(&self, decision: NewRuling) -> Result<Result<Decided, RulingRefusal>> {
        let decide = |db: &Connection, now| {
            let stored = find(db, &decision.id, now)?;
            let rows = match &stored {
                Some(stored) if decision.is_wide() => in_force_for(db, &stored.ask, now)?,
                _ => Vec::new(),
            };
            let outcome = decision.apply(stored, rows, now);
            for approval in outcome.iter().flat_map(Decided::rows) {
                update(db, approval)?;
            }
            Ok(outcome)
        };
        self.governance.write(Durability::Synced, decide).await
    }

    async fn spend_approval(&self, id: &str, ruling: Option<Ruling>) -> Result<()> {
        let id = id.to_owned();
        let spend = move |db: &Connection, _| {
            let sql = "UPDATE approvals SET spent = TRUE WHERE id = ?1 AND ruling IS ?2";
            db.run(sql, (id, ruling.map(Ruling::stored)))?;
            Ok(())
        };
        self.governance.write(Durability::Written, spend).await
    }

    async fn remove_approvals_of(&self, principal: &str) -> Result<Vec<Approval>> {
        let sql = format!(
            "DELETE FROM approvals WHERE principal = ?1 AND expires_at > ?2 RETURNING {COLUMNS}"
        );
        let principal = principal.to_owned();
        let remove = move |db: &Connection, now| db.rows(&sql, (principal, now), read);
        self.governance.write(Durability::Synced, remove).await
    }
}

/// The row with this id, unless it has expired.
pub fn find(db: &Connection, id: &str, now: i64) -> Result<Option<Approval>> {
    let sql = format!("SELECT {COLUMNS} FROM approvals WHERE id = ?1 AND expires_at > ?2");
    db.row(&sql, (id, now), read)
}

/// Spends an approval or gives it back, if its ruling is still the same.
pub fn set_spent(db: &Connection, approval: &Approval, is_spent: bool) -> Result<()> {
    let sql = "UPDATE approvals SET spent = ?3 WHERE id = ?1 AND ruling = ?2";
    db.run(sql, (&approval.id, approval.ruling.map(Ruling::stored), is_spent))?;
    Ok(())
}

fn find_for(db: &Connection, request: &ApprovalRequest, now: i64) -> Result<Option<Approval>> {
    Ok(request.choose(in_force_for(db, request, now)?, now))
}

/// The unspent and unexpired rows for the principal of `request` and its version of the tool.
fn in_force_for(db: &Connection, request: &ApprovalRequest, now: i64) -> Result<Vec<Approval>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM approvals
         WHERE principal = ?1 AND tool = ?2 AND NOT spent AND schema_hash = ?3 AND expires_at > ?4"
    );
    db.rows(&sql, (&request.principal, &request.tool, &request.schema_hash, now), read)
}

fn update(db: &Connection, approval: &Approval) -> Result<()> {
    let Approval { id, ruling, decided_by, by_user, expires_at, is_spent, .. } = approval;
    let sql = "UPDATE approvals
        SET ruling = ?2, decided_by = ?3, by_user = ?4, expires_at = ?5, spent = ?6, detail = ?7
        WHERE id = ?1";
    let ruling = ruling.map(Ruling::stored);
    let detail = approval.stored_detail()?;
    db.run(sql, (id, ruling, decided_by, by_user, micros(*expires_at), is_spent, detail))?;
    Ok(())
}

fn open_requests(db: &Connection, principal: &str, now: i64) -> Result<OpenRequests> {
    let sql = "SELECT count(*), coalesce(sum(octet_length(arguments)), 0) FROM approvals
        WHERE principal = ?1 AND NOT spent AND ruling IS NULL AND expires_at > ?2";
    let read = |row: &Row<'_>| Ok(OpenRequests { count: row.get(0)?, bytes: row.get(1)? });
    Ok(db.prepare_cached(sql)?.query_row((principal, now), read)?)
}

fn insert(db: &Connection, approval: &Approval, arguments: &str) -> Result<()> {
    let sql = "INSERT INTO approvals
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13,
            NULL, NULL, FALSE, FALSE, ?14)";
    let request = &approval.ask;
    let params = (
        &approval.id,
        &request.principal,
        &request.run,
        &request.tool,
        &request.schema_hash,
        &request.exact_hash,
        request.stored_rules(),
        request.needs_operator(),
        &request.reason,
        arguments,
        &approval.nonce,
        micros(approval.requested_at),
        micros(approval.expires_at),
        approval.stored_detail()?,
    );
    db.run(sql, params)?;
    Ok(())
}

fn read_page(
    db: &Connection,
    all: bool,
    start: &PageStart,
    now: i64,
) -> Result<Vec<ListedApproval>> {
    // The arguments are read apart, so that SQLite need not sort those of later pages.
    let mut query = db.prepare_cached(&format!(
        "SELECT {COLUMNS} FROM approvals
         WHERE NOT spent AND expires_at > ?1 AND (?2 OR ruling IS NULL)
           AND (requested_at, id) > (?3, ?4)
         ORDER BY requested_at, id"
    ))?;
    let mut page = Vec::new();
    let mut bytes = 0;
    for approval in query.query_and_then((now, all, start.requested_at, &start.id), read)? {
        let approval = approval?;
        let arguments: String =
            db.scalar("SELECT arguments FROM approvals WHERE id = ?1", [&approval.id])?;
        bytes += LISTED_BYTES + arguments.len() as i64;
        page.push(ListedApproval { approval, arguments });
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}

fn read(row: &Row<'_>) -> Result<Approval> {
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
