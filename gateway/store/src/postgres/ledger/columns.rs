//! Sends and reads the values that a chain's hashes cover.

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::error::{Result, StoreError};
use crate::ledger::chain::{Cell, Column, Hash};
use crate::postgres::connection::{Param, Row};
use crate::postgres::text::ConversionError;

/// Rows as one array for each column, so that one statement with `unnest` writes them all.
#[derive(Default)]
pub struct Arrays<'a>(Vec<Vec<Column<'a>>>);

impl<'a> Arrays<'a> {
    pub fn add_row(&mut self, row: impl IntoIterator<Item = Column<'a>>) {
        for (index, value) in row.into_iter().enumerate() {
            match self.0.get_mut(index) {
                Some(array) => array.push(value),
                None => self.0.push(vec![value]),
            }
        }
    }

    pub fn params(&self) -> Vec<Param<'_>> {
        self.0.iter().map(|array| array as Param<'_>).collect()
    }
}

impl ToSql for Column<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, ConversionError> {
        match *self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(flag) if *kind == Type::BOOL => (flag != 0).to_sql(kind, out),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => str::from_utf8(text)?.to_sql_checked(kind, out),
            Self::Real(number) => number.to_sql_checked(kind, out),
            Self::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    /// Each value checks the type.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, ConversionError> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::TEXT => Self::Text(String::from_sql(kind, raw)?),
            _ => Self::Blob(raw.to_vec()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, ConversionError> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}

pub fn hash(row: &Row, index: usize) -> Result<Hash> {
    let bytes: Vec<u8> = row.get(index)?;
    bytes.try_into().map_err(|_| StoreError::Malformed("a hash of the wrong length".into()))
}
