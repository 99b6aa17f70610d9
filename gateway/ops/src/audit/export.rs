//! Writes an export that [can be verified](super::verify) with nothing but the public key.
//!
//! Every line is [signed](super::signing) by itself, so that a verifier can name each one that is
//! wrong, whatever else was mended to hide it. The first and the last line both hold the
//! [`Statement`] of what the export covers, so that either can tell what was cut off with the
//! other. Each line between is an entry, with the export's id and its own number.
//!
//! An export without a filter also has each entry's [`StoredColumns`]. From those a verifier works
//! out the ledger's own hashes, and can hold them against heads that were published earlier. Then
//! even the holder of the key cannot pass off another past.

use std::io::{self, Write};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_store::{
    Cursor, CursorError, EntryFilter, EntryQuery, Flaw, Head, LedgerEntry, LedgerReader, Mark,
    StoreError, StreamEntry,
};
use toolgate_wire::json::ObjectWriter;
use ulid::Ulid;

use super::signing::{SigningError, SigningKey};
use super::{line, rfc3339};

pub(super) const VERSION: u32 = 1;
pub(super) const FIRST_KIND: &str = "export_start";
pub(super) const LAST_KIND: &str = "export_end";

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(
        "the export was not finished, as the ledger has been altered: {0}; \
         run `toolgate ledger verify`"
    )]
    Altered(Flaw),
    #[error("a signed export cannot begin at a missing entry; give the cursor of a later one")]
    AfterMissing,
    #[error(transparent)]
    Signing(#[from] SigningError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// What an export covers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Statement {
    pub version: u32,
    /// The export's id.
    pub export: String,
    /// When it was made.
    pub at: String,
    /// The id of the key.
    pub key: String,
    /// The head that the export follows.
    pub after: String,
    /// The head that it goes up to.
    pub through: String,
    /// Null if it has every entry between the two.
    pub filter: Value,
    /// How many entries it has. Only its last line says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entries: Option<i64>,
}

/// The columns that an entry's hash covers, in their order.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredColumns(
    i64,
    String,
    String,
    i64,
    String,
    i64,
    Option<String>,
    Option<i64>,
    Option<String>,
    Option<String>,
    Option<String>,
    Option<String>,
    Option<String>,
    Option<String>,
    String,
);

impl StoredColumns {
    fn of(entry: LedgerEntry) -> Self {
        Self(
            entry.seq,
            entry.kind,
            entry.owner,
            entry.written_at,
            entry.id,
            entry.started_at,
            entry.run,
            entry.step,
            entry.principal,
            entry.client,
            entry.tool,
            entry.state,
            entry.code,
            entry.arguments,
            entry.detail,
        )
    }

    /// The entry that has these columns, and the chain and the hash of `mark`.
    pub(super) fn into_entry(self, mark: Mark) -> LedgerEntry {
        LedgerEntry {
            chain: mark.chain,
            seq: self.0,
            kind: self.1,
            owner: self.2,
            written_at: self.3,
            id: self.4,
            started_at: self.5,
            run: self.6,
            step: self.7,
            principal: self.8,
            client: self.9,
            tool: self.10,
            state: self.11,
            code: self.12,
            arguments: self.13,
            detail: self.14,
            hash: mark.hash,
            earlier_arguments: None,
        }
    }
}

struct Exporter<'a, W> {
    out: &'a mut W,
    key: &'a SigningKey,
    statement: Statement,
    /// The last entry of each chain, if the export has every entry.
    ends: Option<Head>,
    count: i64,
    /// The name of the entry that was last written.
    previous: Option<String>,
}

/// Writes the entries after `after` that match. It signs none that has been altered. `progress` is
/// told how many have been written, which is also what it returns.
pub async fn write(
    out: &mut impl Write,
    ledger: &LedgerReader,
    key: &SigningKey,
    EntryQuery { after, filter, .. }: EntryQuery,
    mut progress: impl FnMut(usize),
) -> Result<usize, ExportError> {
    // Taken first, so that no head which was signed before this time can be beyond the export.
    let at = rfc3339(SystemTime::now());
    let through = ledger.head().await?;
    if !filter.is_everything() {
        // An entry's hash cannot be checked without the one before it, which the filter may skip.
        let report = ledger.verify(Some(through.clone()), Box::new(|_, _| {})).await?;
        if let Some(flaw) = report.flaws.into_iter().next() {
            return Err(ExportError::Altered(flaw));
        }
    }
    let query = |after| EntryQuery {
        through: Some(Cursor::from(&through)),
        ..EntryQuery::after(after, filter.clone())
    };
    let mut page = ledger.entries(query(after)).await?;
    if !Cursor::from(&through).has_reached(&page.start) {
        return Err(StoreError::from(CursorError::BeyondEnd).into());
    }
    let start = page.start.to_head().ok_or(ExportError::AfterMissing)?;
    let statement = Statement {
        version: VERSION,
        export: Ulid::generate().to_string(),
        at,
        key: key.id(),
        after: start.to_string(),
        through: through.to_string(),
        filter: describe(&filter),
        entries: None,
    };
    let ends = filter.is_everything().then_some(start);
    let mut exporter = Exporter { out, key, statement, ends, count: 0, previous: None };
    exporter.write_statement(FIRST_KIND)?;
    loop {
        for StreamEntry { entry, .. } in page.entries {
            exporter.write_entry(entry)?;
        }
        progress(exporter.count.unsigned_abs() as usize);
        if !page.has_more {
            break;
        }
        page = ledger.entries(query(Some(page.cursor))).await?;
    }
    if exporter.ends.as_ref().is_some_and(|ends| !is_same_head(ends, &through)) {
        return Err(ExportError::Altered(Flaw::Head));
    }
    exporter.statement.entries = Some(exporter.count);
    exporter.write_statement(LAST_KIND)?;
    Ok(exporter.count.unsigned_abs() as usize)
}

impl<W: Write> Exporter<'_, W> {
    fn write_statement(&mut self, kind: &str) -> Result<(), ExportError> {
        let mut members = ObjectWriter::default();
        members.string("kind", kind);
        for (name, value) in json!(self.statement).as_object().into_iter().flatten() {
            members.raw(name, &value.to_string());
        }
        self.write_line(members)
    }

    fn write_entry(&mut self, mut entry: LedgerEntry) -> Result<(), ExportError> {
        if let Some(ends) = &mut self.ends {
            if !entry.follows(ends.of(entry.chain)) {
                let flaw = Flaw::Altered { seq: entry.seq, id: entry.id };
                return Err(ExportError::Altered(flaw));
            }
            advance(ends, entry.mark());
            // This entry's hash does not cover them.
            entry.earlier_arguments = None;
        }
        self.count += 1;
        let name = name_of(entry.chain, entry.seq, &entry.id);
        let mut members = line::members(&entry);
        members.string("export", &self.statement.export).raw("number", &self.count.to_string());
        if self.ends.is_some() {
            members.raw("stored", &json!(StoredColumns::of(entry)).to_string());
        }
        self.write_line(members)?;
        self.previous = Some(name);
        Ok(())
    }

    fn write_line(&mut self, mut members: ObjectWriter) -> Result<(), ExportError> {
        // With a filter, the numbers of the entries that are left do not tell which has gone.
        if let (None, Some(previous)) = (&self.ends, &self.previous) {
            members.string("previous", previous);
        }
        Ok(writeln!(self.out, "{}", self.key.sign(members)?)?)
    }
}

/// An entry as a message names it.
pub(super) fn name_of(chain: i64, seq: i64, id: &str) -> String {
    match chain {
        0 => format!("entry {seq} ({id})"),
        _ => format!("entry {seq} of chain {chain} ({id})"),
    }
}

pub(super) fn advance(ends: &mut Head, mark: Mark) {
    ends.marks.retain(|end| end.chain != mark.chain);
    ends.marks.push(mark);
}

/// Whether both have the same marks, apart from those of empty chains.
pub(super) fn is_same_head(one: &Head, other: &Head) -> bool {
    Cursor::from(one).to_head() == Cursor::from(other).to_head()
}

fn describe(filter: &EntryFilter) -> Value {
    if filter.is_everything() {
        return Value::Null;
    }
    let fields = &filter.fields;
    let kind =
        if filter.without_calls { Some("event") } else { filter.without_events.then_some("call") };
    let conditions = [
        ("since", json!(fields.since.map(rfc3339))),
        ("until", json!(fields.until.map(rfc3339))),
        ("run", json!(fields.run)),
        ("principal", json!(fields.principal)),
        ("tool", json!(fields.tool)),
        ("group", json!(fields.groups)),
        ("state", json!(fields.states)),
        ("code", json!(fields.codes)),
        ("kind", json!(kind)),
        ("event", json!(filter.event_names)),
    ];
    conditions.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])).collect()
}
