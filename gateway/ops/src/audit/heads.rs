//! Signed heads, and files of heads that have been kept.
//!
//! A gateway signs whatever head the database has, even after someone has rewritten it. So the last
//! signed head does not vouch for those before it, and each must be held against the ledger.

use std::time::SystemTime;

use toolgate_store::{
    Cursor, CursorError, EntryFilter, EntryQuery, Head, LedgerReader, StoreError,
};
use toolgate_wire::json::{ObjectWriter, Tree};
use toolgate_wire::text::strip_bom;

use super::rfc3339;
use super::signing::{PublicKeys, SigningError, SigningKey};

const KIND: &str = "head";

/// A head from a file or a command line.
#[derive(Debug, Clone)]
pub struct KeptHead {
    pub head: Head,
    /// When it was signed, if it was.
    pub signed_at: Option<SystemTime>,
    /// Its line in the file.
    pub line: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum KeptHeadError {
    #[error("it holds no head")]
    NoHead,
    #[error("its line {0} is not a head")]
    NotAHead(usize),
    #[error("the head on line {0} has no signature")]
    Unsigned(usize),
    #[error("the head on line {0} was edited, or signed with another key")]
    BadSignature(usize),
}

/// Whether the ledger still has a head's entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeadStanding {
    Held,
    Pruned,
    /// The ledger was shortened or rewritten since, or is another one.
    Lost,
}

/// The head as a signed line. Its members are in their canonical order, so that the line without
/// its signature is what was signed.
pub fn sign(key: &SigningKey, head: &Head, is_previous_lost: bool) -> Result<String, SigningError> {
    let mut members = ObjectWriter::default();
    members
        .string("at", &rfc3339(SystemTime::now()))
        .string("head", &head.to_string())
        .string("key", &key.id())
        .string("kind", KIND)
        .raw("last", &head.entries().to_string())
        .extend(is_previous_lost.then_some(("previous_head_lost", "true")));
    key.sign(members)
}

/// Reads all the heads of `text` if any is signed, and otherwise the last, which vouches for the
/// others. Signatures are checked if there are `keys`.
pub fn read_kept(text: &str, keys: &PublicKeys) -> Result<Vec<KeptHead>, KeptHeadError> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_one_object = Tree::parse(&text).is_ok_and(|whole| whole.is_object());
    let lines = if is_one_object { vec![text.as_str()] } else { text.lines().collect() };
    let numbered = (1..).zip(lines).map(|(number, line)| (number, strip_bom(line).trim()));
    let mut filled = Vec::from_iter(numbered.filter(|(_, line)| !line.is_empty()));
    // Only a signed head has a `kind`, so that shows one whose signature has been taken off.
    if text.contains("\"signature\"") || text.contains("\"kind\"") {
        return filled.into_iter().map(|(number, line)| read_signed(number, line, keys)).collect();
    }
    let (line, last) = filled.pop().ok_or(KeptHeadError::NoHead)?;
    let head = Head::parse(last).ok_or(KeptHeadError::NoHead)?;
    Ok(vec![KeptHead { head, signed_at: None, line }])
}

fn read_signed(line: usize, text: &str, keys: &PublicKeys) -> Result<KeptHead, KeptHeadError> {
    let head = Head::parse(text).ok_or(KeptHeadError::NotAHead(line))?;
    let object = Tree::parse(text).ok().filter(|object| object.get("signature").is_some());
    let object = object.ok_or(KeptHeadError::Unsigned(line))?;
    let member = |name| object.get(name).and_then(Tree::as_str);
    let is_authentic = member("kind").as_deref() == Some(KIND) && keys.have_signed(&object);
    if !keys.is_empty() && !is_authentic {
        return Err(KeptHeadError::BadSignature(line));
    }
    let signed_at = member("at").and_then(|at| humantime::parse_rfc3339(&at).ok());
    Ok(KeptHead { head, signed_at: Some(signed_at.ok_or(KeptHeadError::NotAHead(line))?), line })
}

/// It looks only at the stored hashes. That these fit the entries is for `verify` to show.
pub async fn standing(ledger: &LedgerReader, head: &Cursor) -> Result<HeadStanding, StoreError> {
    let nothing = EntryQuery {
        through: Some(head.clone()),
        ..EntryQuery::after(Some(head.clone()), EntryFilter::default())
    };
    match ledger.entries(nothing).await {
        Ok(_) => Ok(HeadStanding::Held),
        Err(StoreError::Cursor(CursorError::Pruned { .. })) => Ok(HeadStanding::Pruned),
        Err(StoreError::Cursor(_)) => Ok(HeadStanding::Lost),
        Err(error) => Err(error),
    }
}
