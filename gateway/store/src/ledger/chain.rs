//! The chains of entries. Each entry has a hash over its predecessor's and its own columns.
//!
//! SQLite has the one chain 0. PostgreSQL has more, so that writers need not wait for each other.

use std::ops::RangeInclusive;

use rusqlite::types::ValueRef;
use sha2::{Digest, Sha256};

use super::{Head, Mark};
use crate::error::Outcome;
use crate::sql::Db;

pub type Hash = [u8; 32];

/// The columns that the hash covers, in order. `hash` itself comes next.
pub const HASHED_COLUMNS: usize = 15;
/// Entries are read this many at a time.
pub const PAGE: i64 = 1000;

pub fn all(db: Db<'_>) -> RangeInclusive<i64> {
    0..=db.either(0, 64)
}

/// The condition that an entry is in the chain which this parameter numbers.
pub fn is_in(db: Db<'_>, parameter: u8) -> String {
    format!("{} = ?{parameter}", db.either("0", "chain"))
}

/// What its first entry follows.
pub fn genesis(chain: i64) -> Hash {
    if chain == 0 { [0; 32] } else { Sha256::digest(chain.to_be_bytes()).into() }
}

/// Types and lengths are hashed too, so no two different rows give the same input.
pub fn link<'a>(previous: &[u8], columns: impl IntoIterator<Item = ValueRef<'a>>) -> Hash {
    let mut hasher = Sha256::new_with_prefix(previous);
    let mut add = |tag: u8, bytes: &[u8]| {
        hasher.update([tag]);
        hasher.update((bytes.len() as u64).to_be_bytes());
        hasher.update(bytes);
    };
    for column in columns {
        match column {
            ValueRef::Null => add(b'n', &[]),
            ValueRef::Integer(number) => add(b'i', &number.to_be_bytes()),
            ValueRef::Real(number) => add(b'r', &number.to_be_bytes()),
            ValueRef::Text(text) => add(b't', text),
            ValueRef::Blob(bytes) => add(b'b', bytes),
        }
    }
    hasher.finalize().into()
}

/// Where each chain says that it ends.
pub fn ends(db: Db<'_>) -> Outcome<Head> {
    let sql = db.either(
        "SELECT 0, seq, hash FROM head",
        "SELECT chain, seq, hash FROM chains ORDER BY chain",
    );
    db.rows(sql, &[], |row| Ok(Mark { chain: row.get(0)?, seq: row.get(1)?, hash: row.get(2)? }))
        .map(|marks| Head { marks })
}
