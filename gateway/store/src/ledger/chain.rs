//! Entries, and the chains that they form.
//!
//! An entry's hash is over its predecessor's hash and its own columns. A ledger has chain 0, and a
//! database that replicas share has more, so that their writers need not wait for each other. The
//! hash is a stored format: heads that operators have kept depend on every byte of its input.

use sha2::{Digest, Sha256};
use toolgate_core::{CallRecord, Code, Event, micros};

pub type Hash = [u8; 32];

/// How many columns of `entries` the hash covers. `hash` itself comes next.
pub const HASHED_COLUMNS: usize = 15;
/// The index of the column `id`.
pub const ID_COLUMN: usize = 4;
/// The index of the column `detail`.
pub const DETAIL_COLUMN: usize = 14;

/// A value as it is hashed. An entry has only the first three kinds, unless it has been edited.
#[derive(Debug, Clone, Copy)]
pub enum Column<'a> {
    Null,
    Integer(i64),
    Text(&'a [u8]),
    Real(f64),
    Blob(&'a [u8]),
}

/// A [`Column`] that owns its value.
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

impl Cell {
    pub fn as_column(&self) -> Column<'_> {
        match self {
            Self::Null => Column::Null,
            Self::Integer(number) => Column::Integer(*number),
            Self::Real(number) => Column::Real(*number),
            Self::Text(text) => Column::Text(text.as_bytes()),
            Self::Blob(bytes) => Column::Blob(bytes),
        }
    }
}

/// What an entry is about.
#[derive(Debug, Clone, Copy)]
enum Subject<'a> {
    Call { call: &'a CallRecord, step: i64 },
    Event(&'a Event),
}

/// A row of `entries`, ready to be inserted.
#[derive(Debug)]
pub struct Entry<'a> {
    seq: i64,
    owner: &'a str,
    written_at: i64,
    subject: Subject<'a>,
    /// JSON.
    detail: String,
    pub hash: Hash,
}

/// The end of a chain, within the transaction that keeps other writers off it.
#[derive(Debug)]
pub struct ChainEnd<'a> {
    /// The number of the last entry.
    pub seq: i64,
    pub hash: Hash,
    /// The process that is writing.
    pub owner: &'a str,
    /// The time that all entries of this transaction get.
    pub now: i64,
}

impl<'a> ChainEnd<'a> {
    /// Makes the next entry. A call that has its `step` already was `started` before.
    pub fn add_call<'b>(&mut self, call: &'b CallRecord, step: i64) -> Entry<'b>
    where
        'a: 'b,
    {
        self.add(Subject::Call { call, step }, call.detail.to_json())
    }

    /// Makes an entry that has all that is known of `call`, as its earlier ones are to be pruned.
    pub fn carry_over<'b>(&mut self, call: &'b mut CallRecord) -> Entry<'b>
    where
        'a: 'b,
    {
        call.detail.carried_over = true;
        // Only a call without a step has its arguments written.
        let step = call.step.take().unwrap_or(0);
        self.add_call(call, step)
    }

    pub fn add_event<'b>(&mut self, event: &'b Event) -> Entry<'b>
    where
        'a: 'b,
    {
        self.add(Subject::Event(event), event.detail.to_string())
    }

    fn add<'b>(&mut self, subject: Subject<'b>, detail: String) -> Entry<'b>
    where
        'a: 'b,
    {
        self.seq += 1;
        let mut entry = Entry {
            seq: self.seq,
            owner: self.owner,
            written_at: self.now,
            subject,
            detail,
            hash: Hash::default(),
        };
        entry.hash = link(&self.hash, &entry.columns());
        self.hash = entry.hash;
        entry
    }
}

impl Entry<'_> {
    pub fn call(&self) -> Option<&CallRecord> {
        match self.subject {
            Subject::Call { call, .. } => Some(call),
            Subject::Event(_) => None,
        }
    }

    /// The hashed columns, in the order of the table.
    pub fn columns(&self) -> [Column<'_>; HASHED_COLUMNS] {
        match self.subject {
            Subject::Call { call, step } => {
                let is_first_entry = call.step.is_none();
                [
                    Column::Integer(self.seq),
                    text("call"),
                    text(self.owner),
                    Column::Integer(self.written_at),
                    text(&call.id),
                    Column::Integer(micros(call.started_at)),
                    text(&call.run),
                    Column::Integer(step),
                    text(&call.principal),
                    optional(call.client.as_deref()),
                    text(&call.tool),
                    text(call.state.as_str()),
                    optional(call.code.map(Code::as_str)),
                    if is_first_entry { optional(call.arguments.as_deref()) } else { Column::Null },
                    text(&self.detail),
                ]
            }
            Subject::Event(event) => [
                Column::Integer(self.seq),
                text("event"),
                text(self.owner),
                Column::Integer(self.written_at),
                text(&event.id),
                Column::Integer(micros(event.at)),
                Column::Null, // run
                Column::Null, // step
                Column::Null, // principal
                Column::Null, // client
                Column::Null, // tool
                Column::Null, // state
                text(&event.name),
                Column::Null, // arguments
                text(&self.detail),
            ],
        }
    }
}

pub fn text(value: &str) -> Column<'_> {
    Column::Text(value.as_bytes())
}

pub fn optional(value: Option<&str>) -> Column<'_> {
    value.map_or(Column::Null, text)
}

/// The hash that a chain's first entry follows.
pub fn genesis(chain: i64) -> Hash {
    if chain == 0 { [0; 32] } else { Sha256::digest(chain.to_be_bytes()).into() }
}

/// The hash of an entry. Types and lengths are hashed too, so no two rows give the same input.
pub fn link(previous: &Hash, columns: &[Column<'_>]) -> Hash {
    let mut hasher = Sha256::new_with_prefix(previous);
    let mut add = |tag: u8, bytes: &[u8]| {
        hasher.update([tag]);
        hasher.update((bytes.len() as u64).to_be_bytes());
        hasher.update(bytes);
    };
    for column in columns {
        match column {
            Column::Null => add(b'n', &[]),
            Column::Integer(number) => add(b'i', &number.to_be_bytes()),
            Column::Real(number) => add(b'r', &number.to_be_bytes()),
            Column::Text(text) => add(b't', text),
            Column::Blob(bytes) => add(b'b', bytes),
        }
    }
    hasher.finalize().into()
}
