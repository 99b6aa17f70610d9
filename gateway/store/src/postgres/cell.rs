//! SQLite's values in PostgreSQL's types.
//!
//! Its text cannot hold a NUL, which a caller can put in a tool's name. So U+0001 is an escape.

use std::borrow::Cow;

use bytes::BytesMut;
use rusqlite::types::{Value, ValueRef};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::StoreError;
use crate::error::Outcome;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
pub struct Cell<'a>(pub ValueRef<'a>);

impl ToSql for Cell<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match (self.0, kind) {
            (ValueRef::Null, _) => Ok(IsNull::Yes),
            (ValueRef::Integer(flag), &Type::BOOL) => (flag != 0).to_sql(kind, out),
            (ValueRef::Integer(number), _) => number.to_sql_checked(kind, out),
            (ValueRef::Real(number), _) => number.to_sql_checked(kind, out),
            (ValueRef::Text(text), _) => escaped(str::from_utf8(text)?).to_sql_checked(kind, out),
            (ValueRef::Blob(bytes), _) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub fn owned(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
        ValueRef::Blob(bytes) => bytes.to_vec().into(),
    }
}

fn escaped(text: &str) -> Cow<'_, str> {
    if memchr::memchr2(0, 1, text.as_bytes()).is_none() {
        return text.into();
    }
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0").into()
}

struct Fetched(Value);

impl FromSql<'_> for Fetched {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(Self(match *kind {
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::INT4 => i32::from_sql(kind, raw)?.into(),
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::BYTEA => raw.to_vec().into(),
            Type::TEXT => match str::from_utf8(raw)? {
                text if text.contains('\u{1}') => {
                    text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}").into()
                }
                text => text.to_owned().into(),
            },
            _ => return Err(format!("a column has the type {kind}").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub fn read_value(row: &tokio_postgres::Row, index: usize) -> Outcome<Value> {
    row.try_get(index).map(|Fetched(value)| value).map_err(super::failed)
}

pub fn read_cell<T: rusqlite::types::FromSql>(
    row: &tokio_postgres::Row,
    index: usize,
) -> Outcome<T> {
    T::column_result((&read_value(row, index)?).into()).map_err(|error| {
        StoreError::Postgres(format!("holds a value that cannot be read: {error}"))
    })
}
