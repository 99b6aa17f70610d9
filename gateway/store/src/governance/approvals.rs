//! Requests for approval, and the rulings on them.

use std::time::{Duration, SystemTime};

use toolgate_core::Event;
use toolgate_policy::Approver;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::text::visible_json;
use ulid::Ulid;

use super::{Outcome, Tables};
use crate::StoreError;
use crate::sql::Row;

const MAX_OPEN_PER_PRINCIPAL: usize = 200;
const MAX_OPEN_BYTES_PER_PRINCIPAL: i64 = 16 << 20;
const RUN_GRANT: Duration = Duration::from_secs(24 * 3600);
const COLUMNS: &str =
    "id, principal, run, tool, schema_hash, call_hash, rules, operator, reason, nonce,
                       requested_at, expires_at, ruling, decided_by, by_user";

/// A call that needs approval: all that an approval is bound to.
#[derive(Debug, Clone)]
pub struct ApprovalRequest {
    pub principal: String,
    pub run: String,
    pub tool: String,
    pub schema_hash: String,
    pub call_hash: String,
    /// The ids of the rules that ask.
    pub rules: Vec<String>,
    pub approver: Approver,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub struct Approval {
    pub id: String,
    pub ask: ApprovalRequest,
    pub nonce: String,
    pub requested_at: SystemTime,
    pub expires_at: SystemTime,
    pub ruling: Option<Ruling>,
    pub decided_by: Option<String>,
    by_user: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    Approved(GrantScope),
    Rejected,
}

/// How far an approval reaches. All are for one principal and one version of one tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GrantScope {
    /// These arguments, one time.
    Once,
    /// Any arguments, in the run that asked.
    Run,
    /// Any arguments, until it expires.
    Time,
}

impl Ruling {
    const ALL: [Self; 4] = [
        Self::Approved(GrantScope::Once),
        Self::Approved(GrantScope::Run),
        Self::Approved(GrantScope::Time),
        Self::Rejected,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approved(GrantScope::Once) => "once",
            Self::Approved(GrantScope::Run) => "run",
            Self::Approved(GrantScope::Time) => "time",
            Self::Rejected => "rejected",
        }
    }
}

impl Approval {
    /// An approval answers the rules that were asking, and no rule that has begun to since.
    fn applies_to(&self, ask: &ApprovalRequest) -> bool {
        let is_same_call = self.ask.call_hash == ask.call_hash;
        let is_in_reach = match self.ruling {
            None => is_same_call && self.ask.approver == ask.approver,
            Some(Ruling::Rejected | Ruling::Approved(GrantScope::Once)) => is_same_call,
            Some(Ruling::Approved(GrantScope::Run)) => self.ask.run == ask.run,
            Some(Ruling::Approved(GrantScope::Time)) => true,
        };
        is_in_reach
            && ask.rules.iter().all(|rule| self.ask.rules.contains(rule))
            && !(self.by_user && ask.approver == Approver::Operator)
    }

    /// With the call's `arguments`, which are JSON text.
    pub fn to_json_with(&self, arguments: &str) -> String {
        let (known, mut all) = (self.to_json().to_string(), ObjectWriter::default());
        visible_json(
            &all.extend(Object::parse(&known).unwrap_or_default().members())
                .raw("arguments", arguments)
                .finish(),
        )
    }

    pub fn to_json(&self) -> serde_json::Value {
        let time = |time| humantime::format_rfc3339_seconds(time).to_string();
        let Approval { id, ask, ruling, decided_by, .. } = self;
        let (state, grant) = match ruling {
            None => ("open", None),
            Some(Ruling::Rejected) => ("rejected", None),
            Some(granted) => ("approved", Some(granted.as_str())),
        };
        serde_json::json!({
            "id": id, "tool": ask.tool, "principal": ask.principal, "run": ask.run, "schema_hash": ask.schema_hash,
            "rules": ask.rules, "reason": ask.reason, "approver": ask.approver,
            "state": state, "grant": grant, "decided_by": decided_by,
            "requested_at": time(self.requested_at), "expires_at": time(self.expires_at),
        })
    }

    /// The ledger's record of the ruling.
    pub fn event(&self) -> Event {
        let name = if self.ruling == Some(Ruling::Rejected) { "rejected" } else { "approved" };
        let detail = serde_json::json!({
            "approval": self.id, "principal": self.ask.principal, "tool": self.ask.tool,
            "by": self.decided_by, "ruling": self.ruling.map(Ruling::as_str),
        });
        Event::now(name, detail)
    }
}

impl Tables<'_> {
    /// The ruling that applies to this call, or else its open request.
    pub fn approval_for(&self, ask: &ApprovalRequest) -> Outcome<Option<Approval>> {
        self.hold("principal", &ask.principal)?;
        let sql = format!(
            "SELECT {COLUMNS} FROM approvals
             WHERE principal = ?1 AND tool = ?2 AND NOT spent AND schema_hash = ?3 AND expires_at > ?4
             ORDER BY ruling IS NULL, ruling <> 'rejected', id"
        );
        let all =
            self.db.rows(&sql, &[&ask.principal, &ask.tool, &ask.schema_hash, &self.now], read)?;
        Ok(all.into_iter().find(|approval| approval.applies_to(ask)))
    }

    /// Whatever its state, unless it has expired.
    pub fn approval(&self, id: &str) -> Outcome<Option<Approval>> {
        self.db.row(
            &format!("SELECT {COLUMNS} FROM approvals WHERE id = ?1 AND expires_at > ?2"),
            &[&id, &self.now],
            read,
        )
    }

    /// Hands each open request, and with `all` each ruling in force, to `visit` with its arguments.
    pub fn each_approval(&self, all: bool, mut visit: impl FnMut(Approval, &str)) -> Outcome<()> {
        let sql = format!(
            "SELECT {COLUMNS}, arguments FROM approvals
             WHERE NOT spent AND expires_at > ?1 AND (?2 OR ruling IS NULL) ORDER BY requested_at, id"
        );
        self.db.each(&sql, &[&self.now, &all], |row| {
            visit(read(row)?, &row.get::<String>(15)?);
            Ok(())
        })
    }

    pub fn open_approvals(&self) -> Outcome<i64> {
        self.db.number(
            "SELECT count(*) FROM approvals WHERE NOT spent AND ruling IS NULL AND expires_at > ?1",
            &[&self.now],
        )
    }

    /// `None` if the principal has too many open already.
    pub fn request_approval(
        &self,
        ask: &ApprovalRequest,
        arguments: &str,
        lifetime: Duration,
    ) -> Outcome<Option<Approval>> {
        let sql = "SELECT CAST(octet_length(arguments) AS BIGINT) FROM approvals
            WHERE principal = ?1 AND NOT spent AND ruling IS NULL AND expires_at > ?2";
        let open = self.db.column::<i64>(sql, &[&ask.principal, &self.now])?;
        if open.len() >= MAX_OPEN_PER_PRINCIPAL
            || open.iter().sum::<i64>() >= MAX_OPEN_BYTES_PER_PRINCIPAL
        {
            return Ok(None);
        }
        let ApprovalRequest {
            principal,
            run,
            tool,
            schema_hash,
            call_hash,
            rules,
            approver,
            reason,
        } = ask;
        let (id, is_for_operator) = (Ulid::generate().to_string(), *approver == Approver::Operator);
        let (nonce, until) = (nonce()?, self.after(lifetime));
        self.db.run(
            "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, NULL, NULL, FALSE, FALSE)",
            &[&id, &principal, &run, &tool, &schema_hash, &call_hash, &rules.join(" "), &is_for_operator, &reason, &arguments, &nonce, &self.now, &until],
        )?;
        self.approval(&id)
    }

    /// Rules on an open request, for `lifetime` from now. `None` if it is not open, or if a user may
    /// not answer it. An operator may also take back an approval that is still in force.
    pub fn rule(
        &self,
        id: &str,
        ruling: Ruling,
        by: &str,
        by_user: bool,
        lifetime: Duration,
    ) -> Outcome<Option<Approval>> {
        let lifetime =
            if ruling == Ruling::Approved(GrantScope::Run) { RUN_GRANT } else { lifetime };
        let changed = self.db.run(
            "UPDATE approvals SET ruling = ?2, decided_by = ?3, by_user = ?4, expires_at = ?5
             WHERE id = ?1 AND NOT spent AND expires_at > ?6 AND NOT (?4 AND operator)
               AND (ruling IS NULL OR (?2 = 'rejected' AND ruling <> ?2 AND NOT ?4))",
            &[&id, &ruling.as_str(), &by, &by_user, &self.after(lifetime), &self.now],
        )?;
        if changed == 0 { Ok(None) } else { self.approval(id) }
    }

    /// Takes back a [`spend`](Self::spend), for a call that was never sent.
    pub fn restore(&self, approval: &Approval) -> Outcome<()> {
        self.db
            .run(
                "UPDATE approvals SET spent = FALSE WHERE id = ?1 AND ruling = 'once'",
                &[&approval.id],
            )
            .map(drop)
    }

    /// Uses `approval`'s ruling, and says whether it still stood. Only a wider grant outlasts its use.
    pub fn spend(&self, approval: &Approval) -> Outcome<bool> {
        let sql = "UPDATE approvals SET spent = ruling IN ('once', 'rejected')
                   WHERE id = ?1 AND ruling = ?2 AND NOT spent AND expires_at > ?3";
        Ok(self.db.run(sql, &[&approval.id, &approval.ruling.map(Ruling::as_str), &self.now])? > 0)
    }
}

fn read(row: &Row<'_>) -> Outcome<Approval> {
    let ruling: Option<String> = row.get(12)?;
    let ask = ApprovalRequest {
        principal: row.get(1)?,
        run: row.get(2)?,
        tool: row.get(3)?,
        schema_hash: row.get(4)?,
        call_hash: row.get(5)?,
        rules: row.get::<String>(6)?.split(' ').map(String::from).collect(),
        approver: if row.get(7)? { Approver::Operator } else { Approver::User },
        reason: row.get(8)?,
    };
    Ok(Approval {
        id: row.get(0)?,
        ask,
        nonce: row.get(9)?,
        requested_at: toolgate_core::from_micros(row.get(10)?),
        expires_at: toolgate_core::from_micros(row.get(11)?),
        ruling: Ruling::ALL.into_iter().find(|known| Some(known.as_str()) == ruling.as_deref()),
        decided_by: row.get(13)?,
        by_user: row.get(14)?,
    })
}

fn nonce() -> Outcome<String> {
    let random =
        crate::seal::random_key().map_err(|error| StoreError::Transaction(error.to_string()))?;
    Ok(hex::encode(random.split_at(16).0))
}
