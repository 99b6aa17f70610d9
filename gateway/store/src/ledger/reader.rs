//! Reads the ledger, beside any number of running gateways. Everything here blocks.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use toolgate_config::Gateway;
use toolgate_core::{CallRecord, CallState, Event};
use ulid::Ulid;

use super::append::Appender;
use super::chain::{self, PAGE};
use super::lookup::{SELECT, find_call, read_call};
use super::{
    Filter, Head, Mark, Progress, Pruned, Settlement, Verification, postgres, prune, settlement,
    sqlite, tally, verify,
};
use crate::error::Outcome;
use crate::folder::StateFolder;
use crate::postgres::{Connection, Postgres, is_set_up, set_up};
use crate::sql::{Db, Parameter};
use crate::{Tables, database};

#[derive(Debug)]
pub struct BlockingReader(Home);

#[derive(Debug)]
enum Home {
    Sqlite(rusqlite::Connection, StateFolder),
    Postgres(Box<Connection>),
}

impl BlockingReader {
    /// Wherever the configuration keeps it. `None` if no gateway has been there yet.
    pub fn of(gateway: &Gateway) -> Outcome<Option<Self>> {
        let Some(postgres) = Postgres::named_in(&gateway.stores)? else {
            return Self::open(&gateway.state);
        };
        let connection = postgres.connect()?;
        crate::postgres::check_identity(&connection, &StateFolder::new(&gateway.state))?;
        if !is_set_up(&connection)? {
            return Ok(None);
        }
        set_up(&connection).map(|()| Some(Self::on(connection)))
    }

    /// The one in this folder. `None` if no gateway has used the folder yet.
    pub fn open(state: &Path) -> Outcome<Option<Self>> {
        let folder = StateFolder::new(state);
        // Waits for a first start that is still creating the database. A copy may have no lock.
        let _guard = folder.lock().ok();
        database::LEDGER.check_present(&folder)?;
        folder.database().exists().then(|| Self::at(folder)).transpose()
    }

    pub(crate) fn at(folder: StateFolder) -> Outcome<Self> {
        Ok(Self(Home::Sqlite(database::open(&folder, &database::LEDGER)?, folder)))
    }

    pub(crate) fn on(connection: Connection) -> Self {
        Self(Home::Postgres(Box::new(connection)))
    }

    pub(crate) fn return_to(self, postgres: &Postgres) {
        if let Home::Postgres(connection) = self.0 {
            postgres.give_back(*connection);
        }
    }

    pub(crate) fn db(&self) -> Db<'_> {
        match &self.0 {
            Home::Sqlite(db, _) => Db::Sqlite(db),
            Home::Postgres(connection) => connection.db(),
        }
    }

    /// Marks as `uncertain` the calls that dead processes left `started`.
    pub fn settle_orphans(&mut self) -> Outcome<()> {
        let me = Ulid::generate().to_string();
        match &self.0 {
            Home::Sqlite(db, folder) => sqlite::settle_orphans(db, folder, &me),
            Home::Postgres(connection) => postgres::settle_orphans(connection, &me, Duration::MAX),
        }
    }

    /// Hands the latest `limit` calls, or all of them, to `visit`, from the oldest to the newest.
    pub fn each_call<B>(
        &mut self,
        limit: Option<u32>,
        visit: impl FnMut(CallRecord) -> ControlFlow<B>,
    ) -> Outcome<ControlFlow<B>> {
        self.each_match(&Filter::default(), limit, visit)
    }

    /// The same, of those that match.
    pub fn each_match<B>(
        &self,
        filter: &Filter,
        limit: Option<u32>,
        mut visit: impl FnMut(CallRecord) -> ControlFlow<B>,
    ) -> Outcome<ControlFlow<B>> {
        let _snapshot = self.db().snapshot()?;
        match self.db() {
            Db::Sqlite(db) => sqlite::search::each_match(db, filter, limit, &mut visit),
            db => postgres::search::each_match(db, filter, limit, &mut visit),
        }
    }

    /// Visits the latest `limit` matches, and returns the head from which to [`follow`](Self::follow).
    pub fn begin_following<B>(
        &self,
        filter: &Filter,
        limit: Option<u32>,
        visit: impl FnMut(CallRecord) -> ControlFlow<B>,
    ) -> Outcome<ControlFlow<B, Head>> {
        let (_snapshot, head) = (self.db().snapshot()?, self.head()?);
        Ok(self.each_match(filter, limit, visit)?.map_continue(|()| head))
    }

    /// Visits the matches that have begun or ended since the head `after`, and returns the present one.
    pub fn follow<B>(
        &self,
        filter: &Filter,
        after: &Head,
        mut visit: impl FnMut(CallRecord) -> ControlFlow<B>,
    ) -> Outcome<ControlFlow<B, Head>> {
        let db = self.db();
        let (_snapshot, head) = (db.snapshot()?, self.head()?);
        let (matches, values) = db.either(
            (sqlite::search::MATCHES, filter.parameters()),
            (postgres::search::MATCHES, postgres::search::parameters(filter)),
        );
        let values = Vec::from_iter(values.iter().map(|value| value as &dyn Parameter));
        let page = format!(
            "{SELECT} WHERE {} AND seq > ?9 AND seq <= ?9 + {PAGE} AND {matches} ORDER BY seq",
            chain::is_in(db, 8)
        );
        for Mark { chain, .. } in &head.marks {
            for seen in (after.last_in(*chain)..head.last_in(*chain)).step_by(PAGE as usize) {
                let calls = db.rows(&page, &[&values[..], &[chain, &seen]].concat(), read_call)?;
                if let ControlFlow::Break(value) = visit_all(calls.into_iter().map(Ok), &mut visit)?
                {
                    return Ok(ControlFlow::Break(value));
                }
            }
        }
        Ok(ControlFlow::Continue(head))
    }

    /// Summarises what no gateway has yet. Queries are right without it, and slower.
    pub fn catch_up(&mut self, progress: Progress<'_>) -> Outcome<()> {
        let Home::Sqlite(db, _) = &mut self.0 else { return Ok(()) };
        Ok(sqlite::blocks::catch_up(db, i64::MAX, progress)?)
    }

    pub fn overview(&self, window: Duration) -> Outcome<serde_json::Value> {
        let _snapshot = self.db().snapshot()?;
        tally::overview(self.db(), window)
    }

    /// The number of uncertain calls that nobody has resolved.
    pub fn doubts(&self) -> Outcome<i64> {
        self.db().number("SELECT count(*) FROM doubts", &[])
    }

    pub fn head(&self) -> Outcome<Head> {
        Ok(chain::ends(self.db())?.without_empty_chains())
    }

    /// What [`prune`](Self::prune) would do.
    pub fn prunable(&self, before: SystemTime) -> Outcome<Pruned> {
        let _snapshot = self.db().snapshot()?;
        Ok(prune::plan(self.db(), before)?.1)
    }

    pub fn prune(
        &mut self,
        before: SystemTime,
        by: &str,
        progress: Progress<'_>,
    ) -> Outcome<Pruned> {
        prune::prune(self.db(), before, by, progress)
    }

    pub fn call(&self, id: &str) -> Outcome<Option<CallRecord>> {
        find_call(self.db(), id)
    }

    /// The reports of a model's turns, if the gateway drove this run.
    pub fn turns(&self, run: &str, principal: Option<&str>) -> Outcome<Vec<serde_json::Value>> {
        match &self.0 {
            Home::Sqlite(_, folder) if !folder.file(&database::GOVERNANCE).exists() => {
                Ok(Vec::new())
            }
            Home::Sqlite(_, folder) => {
                Tables::new(Db::Sqlite(&database::open(folder, &database::GOVERNANCE)?), false)
                    .turns(run, principal)
            }
            Home::Postgres(connection) => Tables::new(connection.db(), false).turns(run, principal),
        }
    }

    /// The calls of `run` that were let through to change something, from the oldest to the newest.
    pub fn each_change<B>(
        &self,
        run: &str,
        mut visit: impl FnMut(CallRecord) -> ControlFlow<B>,
    ) -> Outcome<ControlFlow<B>> {
        let is_change = |call: &CallRecord| {
            call.state != CallState::Refused
                && call.detail.effect.is_some_and(|effect| effect != toolgate_policy::Effect::Read)
        };
        let filter = Filter { run: Some(run.into()), ..Filter::default() };
        self.each_match(&filter, None, |call| {
            if is_change(&call) { visit(call) } else { ControlFlow::Continue(()) }
        })
    }

    /// Returns the calls that it settled, which are none unless the call was uncertain.
    pub fn settle(&mut self, settlement: &Settlement) -> Outcome<Vec<String>> {
        let (transaction, owner) = (self.db().begin()?, Ulid::generate().to_string());
        let mut appender = Appender::new(self.db(), &owner)?;
        let settled = settlement::apply(&mut appender, settlement)?;
        appender.finish()?;
        transaction.commit().map(|()| settled)
    }

    /// The latest `limit` events, from the oldest to the newest.
    pub fn events(&self, limit: u32) -> Outcome<Vec<Event>> {
        let latest = self.db().either("seq DESC", "written_at DESC, seq DESC");
        let sql = format!(
            "SELECT id, started_at, code, detail FROM entries WHERE kind = 'event' ORDER BY {latest} LIMIT ?1"
        );
        let mut events = self.db().rows(&sql, &[&limit], |row| {
            let detail = serde_json::from_str(&row.get::<String>(3)?).unwrap_or_default();
            Ok(Event {
                id: row.get(0)?,
                at: toolgate_core::from_micros(row.get(1)?),
                name: row.get(2)?,
                detail,
            })
        })?;
        events.reverse();
        Ok(events)
    }

    pub fn verify(&mut self) -> Outcome<Verification> {
        self.verify_against(None, &mut |_, _| {})
    }

    /// `kept` is a head from earlier, which must still be in the ledger.
    pub fn verify_against(
        &mut self,
        kept: Option<&Head>,
        progress: Progress<'_>,
    ) -> Outcome<Verification> {
        let is_replaced = match &self.0 {
            Home::Sqlite(db, folder) => sqlite::is_replaced(db, folder),
            Home::Postgres(_) => Ok(false),
        };
        let _snapshot = self.db().snapshot()?;
        let mut report = verify::verify(self.db(), kept, progress)?;
        // Any other flaw says more exactly what has happened to it.
        if report.flaws.is_empty() && is_replaced? {
            report.flaws.push(verify::Flaw::Replaced);
        }
        Ok(report)
    }
}

pub(super) fn visit_all<B>(
    calls: impl Iterator<Item = Outcome<CallRecord>>,
    visit: &mut impl FnMut(CallRecord) -> ControlFlow<B>,
) -> Outcome<ControlFlow<B>> {
    for call in calls {
        if let ControlFlow::Break(value) = visit(call?) {
            return Ok(ControlFlow::Break(value));
        }
    }
    Ok(ControlFlow::Continue(()))
}
