//! Moves all that a state folder holds into PostgreSQL, in one transaction. Its ledger becomes chain 0,
//! with every hash as it was. The folder is left as it is.

use std::fs;
use std::io::ErrorKind;

use rusqlite::types::Value;
use toolgate_config::Gateway;
use toolgate_policy::Counter;

use crate::error::Outcome;
use crate::folder::StateFolder;
use crate::ledger::{BlockingReader, DetailExcerpt, Head, verify_first_chain};
use crate::postgres::{self, Connection, Postgres, owned};
use crate::sql::Db;
use crate::{SharedLimits, StoreError, database, owners};

const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;
const DETAIL_COLUMN: usize = 14;

#[derive(Debug)]
pub struct Moved {
    pub entries: u64,
    pub head: Head,
    /// False if PostgreSQL had a key of its own, so that sessions from before do not go on.
    pub kept_sessions: bool,
}

pub(crate) fn has_been_done(db: Db<'_>) -> Outcome<bool> {
    Ok(db.number("SELECT seq FROM chains WHERE chain = 0", &[])? > 0)
}

pub async fn migrate(gateway: &Gateway, mut progress: crate::ProgressFn) -> Outcome<Moved> {
    let refuse = |why: String| StoreError::NotMoved(why);
    let postgres = Postgres::named_in(&gateway.stores)?
        .ok_or_else(|| refuse("`[store]` of gateway.toml names no `postgres`".into()))?;
    let mut source = BlockingReader::open(&gateway.state)?
        .ok_or_else(|| refuse(format!("there is no ledger in {}", gateway.state.display())))?;
    let (folder, connection) = (StateFolder::new(&gateway.state), postgres.connect()?);
    folder.create()?;
    database::create(&folder, &database::GOVERNANCE)?;
    let (governance, seal, admin) =
        (database::open(&folder, &database::GOVERNANCE)?, folder.seal_key()?, folder.admin_key());
    crate::governance::identity::check(&governance, &folder)?;
    // No process can join the folder from here on.
    let _guard = folder.lock()?;
    if owners::any_alive(&folder)? {
        return Err(refuse(format!(
            "a process is still using {}; stop it first",
            gateway.state.display()
        )));
    }
    source.settle_orphans()?;
    let checked = source.verify_against(None, &mut |done, all| progress(done, 2 * all))?;
    if let Some(flaw) = checked.flaws.first() {
        return Err(refuse(format!("the ledger has been altered: {flaw}")));
    }

    postgres::set_up(&connection)?;
    let (transaction, db, head) = (connection.begin_long()?, connection.db(), source.head()?);
    db.exclude("migration", "")?;
    if has_been_done(db)? {
        return Err(refuse("a ledger has been moved to this database already".into()));
    }
    let (all, mut done) = (checked.entries as i64, 0);
    copy(source.db(), &connection, "entries", &mut |row| {
        done += 1;
        progress(2 * all + 2 * done, 4 * all);
        let DetailExcerpt { duration_us: us, is_resolved } =
            if let Some(Value::Text(json)) = row.get(DETAIL_COLUMN) {
                DetailExcerpt::of(json)
            } else {
                Default::default()
            };
        Some(vec![us.and_then(|us| i64::try_from(us).ok()).into(), is_resolved.into(), 0.into()])
    })?;
    for mark in &head.marks {
        db.run("UPDATE chains SET seq = ?1, hash = ?2 WHERE chain = 0", &[&mark.seq, &mark.hash])?;
    }
    if let Some(flaw) = verify_first_chain(db, &head)? {
        return Err(refuse(format!("the copy does not verify: {flaw}")));
    }
    copy_the_rest(source.db(), Db::Sqlite(&governance), &folder, &connection)?;
    if let Some(limits) = SharedLimits::named_in(&gateway.stores)? {
        limits.adopt(counters(Db::Sqlite(&governance))?).await?;
    }
    postgres::key(db, postgres::ADMIN_KEY, admin)?;
    let kept_sessions = postgres::key(db, postgres::SEAL_KEY, Some(seal))? == seal;
    connection.script("ANALYZE entries")?;
    transaction.commit().map(|()| Moved { entries: checked.entries, head, kept_sessions })
}

fn copy_the_rest(
    ledger: Db<'_>,
    governance: Db<'_>,
    folder: &StateFolder,
    to: &Connection,
) -> Outcome<()> {
    let of_ledger =
        ["doubts", "idempotency_keys", "runs", "ended_sessions"].map(|table| (ledger, table));
    let of_governance =
        ["approvals", "checkpoints", "counters", "labels", "suspensions", "revoked_keys", "shown"]
            .map(|table| (governance, table));
    for (from, table) in of_ledger.into_iter().chain(of_governance) {
        copy(from, to, table, &mut |_| Some(Vec::new()))?;
    }
    // One whose file has gone could not be read before either.
    let mut failure = None;
    copy(governance, to, "artifacts", &mut |row| {
        let Some(Value::Text(id)) = row.first() else { return None };
        let path = folder.artifacts().join(id);
        match fs::read_to_string(&path) {
            Ok(contents) => return Some(vec![contents.into()]),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => {}
            Err(error) => failure = Some(StoreError::at(&path)(error)),
        }
        None
    })?;
    failure.map_or(Ok(()), Err)
}

fn counters(db: Db<'_>) -> Outcome<Vec<(String, Counter)>> {
    db.rows("SELECT key, count, mark, expires_at FROM counters", &[], |row| {
        Ok((
            row.get(0)?,
            Counter { count: row.get(1)?, mark: row.get(2)?, expires_at: row.get(3)? },
        ))
    })
}

/// Gives the columns that only PostgreSQL has, or `None` to leave the row out.
type Completion<'a> = &'a mut dyn FnMut(&[Value]) -> Option<Vec<Value>>;

/// A row that PostgreSQL has already stays as it is.
fn copy(from: Db<'_>, to: &Connection, table: &str, complete: Completion<'_>) -> Outcome<()> {
    let arrays =
        "SELECT '$' || attnum || '::' || format_type(atttypid, NULL) || '[]' FROM pg_attribute
                  WHERE attrelid = ?1::TEXT::regclass AND attnum > 0 ORDER BY attnum";
    let arrays = to.db().column::<String>(arrays, &[&table])?.join(", ");
    let insert =
        format!("INSERT INTO {table} SELECT * FROM unnest({arrays}) ON CONFLICT DO NOTHING");
    let width = from.number("SELECT count(*) FROM pragma_table_info(?1)", &[&table])? as usize;
    let (mut rows, mut bytes) = (Vec::new(), 0);
    from.each(&format!("SELECT * FROM {table}"), &[], |row| {
        let mut row =
            row.with_values(width, |values| Vec::from_iter(values.iter().copied().map(owned)))?;
        let Some(further) = complete(&row) else { return Ok(()) };
        row.extend(further);
        bytes += row
            .iter()
            .map(|value| if let Value::Text(text) = value { text.len() } else { 0 })
            .sum::<usize>();
        rows.push(row);
        if rows.len() >= BATCH_ROWS || bytes >= BATCH_BYTES {
            bytes = 0;
            to.spread(&insert, &std::mem::take(&mut rows), &[])?;
        }
        Ok(())
    })?;
    to.spread(&insert, &rows, &[]).map(drop)
}
