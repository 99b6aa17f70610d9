//! One way to talk to either database, for the statements that both understand. Parameters are
//! written `?1`, and values are SQLite's. Everything here blocks.

use rusqlite::types::{FromSql, Value, ValueRef};
use rusqlite::{TransactionBehavior, params_from_iter};

use crate::error::Outcome;
use crate::postgres;

pub type Parameters<'a> = &'a [&'a dyn Parameter];

pub trait Parameter {
    fn value(&self) -> ValueRef<'_>;
}

macro_rules! parameters {
    ($($kind:ty: |$own:ident| $value:expr,)*) => {$(
        impl Parameter for $kind {
            fn value(&self) -> ValueRef<'_> {
                let $own = self;
                $value
            }
        }
    )*};
}

parameters! {
    i64: |number| ValueRef::Integer(*number),
    u32: |number| ValueRef::Integer((*number).into()),
    bool: |flag| ValueRef::Integer((*flag).into()),
    str: |text| text.into(),
    String: |text| text.as_str().into(),
    [u8; 32]: |bytes| ValueRef::Blob(bytes),
    Value: |value| value.into(),
}

impl<T: Parameter + ?Sized> Parameter for &T {
    fn value(&self) -> ValueRef<'_> {
        T::value(self)
    }
}

impl<T: Parameter> Parameter for Option<T> {
    fn value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::value)
    }
}

fn bound(parameters: Parameters<'_>) -> impl rusqlite::Params {
    params_from_iter(parameters.iter().map(Parameter::value))
}

#[derive(Clone, Copy)]
pub enum Db<'a> {
    Sqlite(&'a rusqlite::Connection),
    Postgres(&'a postgres::Connection),
}

pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

/// Dropping it rolls it back.
pub enum Transaction<'a> {
    Sqlite(rusqlite::Transaction<'a>),
    Postgres(postgres::Transaction<'a>),
}

impl<'a> Db<'a> {
    /// For where their dialects differ.
    pub fn either<T>(self, sqlite: T, postgres: T) -> T {
        if let Self::Sqlite(_) = self { sqlite } else { postgres }
    }

    /// For writing.
    pub fn begin(self) -> Outcome<Transaction<'a>> {
        Ok(match self {
            Self::Sqlite(db) => Transaction::Sqlite(rusqlite::Transaction::new_unchecked(
                db,
                TransactionBehavior::Immediate,
            )?),
            Self::Postgres(db) => Transaction::Postgres(db.begin()?),
        })
    }

    /// One view of the database, for a long read. `None` within a transaction.
    pub fn snapshot(self) -> Outcome<Option<Transaction<'a>>> {
        Ok(match self {
            Self::Sqlite(db) => db
                .is_autocommit()
                .then(|| db.unchecked_transaction())
                .transpose()?
                .map(Transaction::Sqlite),
            Self::Postgres(db) => db.snapshot()?.map(Transaction::Postgres),
        })
    }

    /// Returns the number of rows that it changed.
    pub fn run(self, sql: &str, parameters: Parameters<'_>) -> Outcome<u64> {
        match self {
            Self::Sqlite(db) => Ok(db.prepare_cached(sql)?.execute(bound(parameters))? as u64),
            Self::Postgres(db) => db.run(sql, parameters),
        }
    }

    pub fn each(
        self,
        sql: &str,
        parameters: Parameters<'_>,
        mut visit: impl FnMut(&Row<'_>) -> Outcome<()>,
    ) -> Outcome<()> {
        self.visit(sql, parameters, &mut visit)
    }

    fn visit(
        self,
        sql: &str,
        parameters: Parameters<'_>,
        visit: &mut dyn FnMut(&Row<'_>) -> Outcome<()>,
    ) -> Outcome<()> {
        match self {
            Self::Sqlite(db) => {
                let mut query = db.prepare_cached(sql)?;
                let mut rows = query.query(bound(parameters))?;
                while let Some(row) = rows.next()? {
                    visit(&Row::Sqlite(row))?;
                }
                Ok(())
            }
            Self::Postgres(db) => {
                db.query(sql, parameters)?.iter().try_for_each(|row| visit(&Row::Postgres(row)))
            }
        }
    }

    pub fn rows<T>(
        self,
        sql: &str,
        parameters: Parameters<'_>,
        mut read: impl FnMut(&Row<'_>) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, parameters, |row| read(row).map(|value| all.push(value)))?;
        Ok(all)
    }

    /// For a statement that gives at most one.
    pub fn row<T>(
        self,
        sql: &str,
        parameters: Parameters<'_>,
        read: impl FnMut(&Row<'_>) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        Ok(self.rows(sql, parameters, read)?.pop())
    }

    pub fn column<T: FromSql>(self, sql: &str, parameters: Parameters<'_>) -> Outcome<Vec<T>> {
        self.rows(sql, parameters, |row| row.get(0))
    }

    pub fn value<T: FromSql>(self, sql: &str, parameters: Parameters<'_>) -> Outcome<Option<T>> {
        Ok(self.column(sql, parameters)?.pop())
    }

    pub fn number(self, sql: &str, parameters: Parameters<'_>) -> Outcome<i64> {
        Ok(self.value::<Option<i64>>(sql, parameters)?.flatten().unwrap_or_default())
    }

    /// Until this transaction ends, any other that names `subject` waits. SQLite has one writer anyway.
    pub fn exclude(self, kind: &str, subject: &str) -> Outcome<()> {
        let Self::Postgres(db) = self else { return Ok(()) };
        db.run(
            "SELECT pg_advisory_xact_lock(hashtextextended(?1 || ' ' || ?2, 0))",
            &[&kind, &subject],
        )
        .map(drop)
    }
}

impl Transaction<'_> {
    pub fn commit(self) -> Outcome<()> {
        match self {
            Self::Sqlite(transaction) => Ok(transaction.commit()?),
            Self::Postgres(transaction) => transaction.commit(),
        }
    }
}

impl Row<'_> {
    /// Its first `count` columns as they are stored, whatever their types.
    pub fn with_values<T>(
        &self,
        count: usize,
        read: impl FnOnce(&[ValueRef<'_>]) -> T,
    ) -> Outcome<T> {
        match self {
            Self::Sqlite(row) => Ok(read(
                &(0..count).map(|index| row.get_ref(index)).collect::<Result<Vec<_>, _>>()?,
            )),
            Self::Postgres(row) => {
                let values = (0..count)
                    .map(|index| postgres::read_value(row, index))
                    .collect::<Outcome<Vec<_>>>()?;
                Ok(read(&Vec::from_iter(values.iter().map(ValueRef::from))))
            }
        }
    }

    pub fn get<T: FromSql>(&self, index: usize) -> Outcome<T> {
        match self {
            Self::Sqlite(row) => Ok(row.get(index)?),
            Self::Postgres(row) => postgres::read_cell(row, index),
        }
    }
}
