//! Small records: sessions, consents and logins, and what gateways tell each other.
//!
//! They are read by id or by kind, and removed by principal, so they share one table. Each kind is
//! a type that implements [`AuthRecord`], in the crate that uses it, and is stored as JSON. A
//! record that has expired counts as absent. Every change is on disk when its method returns.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toolgate_core::micros;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::seal::random_bytes;

/// How many rows one query reads.
pub(crate) const PAGE_ROWS: i64 = 500;

/// A kind of record. Its JSON is a stored format, which later releases must be able to read.
pub trait AuthRecord: Serialize + DeserializeOwned + Send + Sync {
    const KIND: &'static str;
    /// It holds a credential, and so is stored encrypted.
    const IS_SECRET: bool;
}

/// A record with its place in the store. The id, the principal and the expiry are never encrypted.
#[derive(Clone)]
pub struct Stored<T> {
    pub id: String,
    /// Whose it is. Empty for the gateway's own.
    pub principal: String,
    pub value: T,
    /// `None` for never.
    pub expires: Option<SystemTime>,
    /// Random, and new at each write. It lets [`Records::replace`] notice another writer.
    version: i64,
}

impl<T> Stored<T> {
    pub fn new(id: &str, principal: &str, value: T, expires: Option<SystemTime>) -> Self {
        Self { id: id.to_owned(), principal: principal.to_owned(), value, expires, version: 0 }
    }
}

/// One of a list of records. One that cannot be read costs only itself.
pub struct Listed<T> {
    pub id: String,
    pub principal: String,
    pub value: Result<T>,
}

/// A row of the table.
pub struct AuthRow {
    pub kind: String,
    pub id: String,
    pub principal: String,
    /// `None` if the body is not encrypted.
    pub key_id: Option<String>,
    pub body: Vec<u8>,
    pub version: i64,
    pub expires_at: Option<i64>,
}

/// When a write takes place.
#[derive(Clone, Copy)]
pub enum WriteIf {
    Always,
    Absent,
    Version(i64),
}

/// Which rows to read. They come in the order of their kinds and ids.
#[derive(Clone, Default)]
pub struct AuthQuery {
    pub kind: Option<&'static str>,
    pub principal: Option<String>,
    /// The kind and id of the last row of the page before.
    pub after: (String, String),
}

/// What [`Store::reencrypt`] has done.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reencrypted {
    /// The id of the key that now encrypts.
    pub key_id: String,
    pub changed: usize,
    pub already_current: usize,
    /// The kind and the principal of each record that no key here decrypts.
    pub unreadable: Vec<(String, String)>,
}

/// The records of one kind.
pub struct Records<'a, T> {
    store: &'a Store,
    kind: PhantomData<fn() -> T>,
}

impl<T: AuthRecord> Records<'_, T> {
    pub async fn get(&self, id: &str) -> Result<Option<Stored<T>>> {
        match self.store.backend().auth_row(T::KIND, id).await? {
            Some(row) => self.decode(row).await.map(Some),
            None => Ok(None),
        }
    }

    /// All of them, or one principal's, in the order of their ids.
    pub async fn list(&self, principal: Option<&str>) -> Result<Vec<Listed<T>>> {
        let principal = principal.map(String::from);
        let mut query = AuthQuery { kind: Some(T::KIND), principal, ..AuthQuery::default() };
        let mut all = Vec::new();
        while let Some(page) = self.store.next_auth_rows(&mut query).await? {
            for row in page {
                let id = row.id.clone();
                let principal = row.principal.clone();
                let value = self.decode(row).await.map(|stored| stored.value);
                all.push(Listed { id, principal, value });
            }
        }
        Ok(all)
    }

    /// Stores `record`, in place of any that has its id.
    pub async fn put(&self, record: &mut Stored<T>) -> Result<()> {
        self.write(record, WriteIf::Always).await.map(drop)
    }

    /// Stores `record` unless one has its id, and says whether it did.
    pub async fn add(&self, record: &mut Stored<T>) -> Result<bool> {
        self.write(record, WriteIf::Absent).await
    }

    /// Stores `record` unless it has been changed or removed since it was read or last written
    /// here, and says whether it did.
    pub async fn replace(&self, record: &mut Stored<T>) -> Result<bool> {
        self.write(record, WriteIf::Version(record.version)).await
    }

    /// Removes a record and returns it. Of several who try at once, one gets it.
    pub async fn take(&self, id: &str) -> Result<Option<Stored<T>>> {
        match self.store.backend().take_auth_row(T::KIND, id).await? {
            Some(row) => self.decode(row).await.map(Some),
            None => Ok(None),
        }
    }

    /// Removes a record, even one that cannot be read, and says whether there was one.
    pub async fn remove(&self, id: &str) -> Result<bool> {
        Ok(self.store.backend().take_auth_row(T::KIND, id).await?.is_some())
    }

    async fn write(&self, record: &mut Stored<T>, condition: WriteIf) -> Result<bool> {
        let mut row = AuthRow {
            kind: T::KIND.into(),
            id: record.id.clone(),
            principal: record.principal.clone(),
            key_id: None,
            body: serde_json::to_vec(&record.value).map_err(|_| malformed(T::KIND))?,
            version: new_version()?,
            expires_at: record.expires.map(micros),
        };
        if T::IS_SECRET {
            self.store.encrypt_row(&mut row).await?;
        }
        let version = row.version;
        let is_written = self.store.backend().write_auth_row(row, condition).await?;
        if is_written {
            record.version = version;
        }
        Ok(is_written)
    }

    async fn decode(&self, mut row: AuthRow) -> Result<Stored<T>> {
        // Otherwise whoever can write to the database could plant a credential without the key.
        if T::IS_SECRET && row.key_id.is_none() {
            return Err(malformed(T::KIND));
        }
        self.store.decrypt_row(&mut row).await?;
        // The parser's own message could quote a token.
        let value = serde_json::from_slice(&row.body).map_err(|_| malformed(T::KIND))?;
        let expires =
            row.expires_at.map(|at| UNIX_EPOCH + Duration::from_micros(at.unsigned_abs()));
        Ok(Stored { id: row.id, principal: row.principal, value, expires, version: row.version })
    }
}

impl Store {
    pub fn records<T: AuthRecord>(&self) -> Records<'_, T> {
        Records { store: self, kind: PhantomData }
    }

    /// Removes all of a principal's records, and returns how many there were of each kind.
    pub async fn remove_records_of(&self, principal: &str) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for kind in self.backend().remove_auth_rows_of(principal).await? {
            *counts.entry(kind).or_default() += 1;
        }
        Ok(counts)
    }

    /// Encrypts every secret record with the first key, so that the other keys can be dropped.
    pub async fn reencrypt(&self) -> Result<Reencrypted> {
        let key_id = self.inner.keys.current().await?.id.clone();
        let mut report = Reencrypted { key_id, ..Reencrypted::default() };
        let mut query = AuthQuery::default();
        while let Some(page) = self.next_auth_rows(&mut query).await? {
            for row in page.into_iter().filter(|row| row.key_id.is_some()) {
                self.reencrypt_row(row, &mut report).await?;
            }
        }
        Ok(report)
    }

    /// Fails if any record is encrypted with a key that this process lacks.
    pub async fn check_keys(&self) -> Result<()> {
        let mut counts = BTreeMap::<String, usize>::new();
        let mut query = AuthQuery::default();
        while let Some(page) = self.next_auth_rows(&mut query).await? {
            for key_id in page.into_iter().filter_map(|row| row.key_id) {
                *counts.entry(key_id).or_default() += 1;
            }
        }
        for (key_id, records) in counts {
            match self.inner.keys.named(&key_id).await {
                Err(StoreError::UnknownKey(_)) => {
                    return Err(StoreError::KeyLacking { key_id, records });
                }
                other => other?,
            };
        }
        Ok(())
    }

    /// Encrypts `text` for a browser or a client to hold and bring back. The result is fit for a
    /// URL or a cookie, and decrypts only for the same `purpose`.
    pub async fn encrypt_text(&self, purpose: &str, text: &str) -> Result<String> {
        let key = self.inner.keys.current().await?;
        let ciphertext = key.encrypt(purpose, text.into())?;
        Ok(format!("{}.{}", key.id, URL_SAFE_NO_PAD.encode(ciphertext)))
    }

    /// `None` unless `encrypted` is what [`Self::encrypt_text`] made for `purpose`.
    pub async fn decrypt_text(&self, purpose: &str, encrypted: &str) -> Option<String> {
        let (key_id, ciphertext) = encrypted.split_once('.')?;
        let key = self.inner.keys.named(key_id).await.ok()?;
        String::from_utf8(key.decrypt(purpose, &URL_SAFE_NO_PAD.decode(ciphertext).ok()?)?).ok()
    }

    async fn reencrypt_row(&self, row: AuthRow, report: &mut Reencrypted) -> Result<()> {
        let mut latest = Some(row);
        while let Some(mut row) = latest {
            if row.key_id.as_ref() == Some(&report.key_id) {
                report.already_current += 1;
                break;
            }
            if self.decrypt_row(&mut row).await.is_err() {
                report.unreadable.push((row.kind, row.principal));
                break;
            }
            self.encrypt_row(&mut row).await?;
            // The version stays, as the value does. A refresh that is under way must not be lost.
            let unchanged = WriteIf::Version(row.version);
            let kind = row.kind.clone();
            let id = row.id.clone();
            if self.backend().write_auth_row(row, unchanged).await? {
                report.changed += 1;
                break;
            }
            latest = self.backend().auth_row(&kind, &id).await?;
        }
        Ok(())
    }

    /// The next page, after which `query` is moved on. `None` at the end.
    async fn next_auth_rows(&self, query: &mut AuthQuery) -> Result<Option<Vec<AuthRow>>> {
        let page = self.backend().auth_rows(query.clone()).await?;
        let Some(last) = page.last() else { return Ok(None) };
        query.after = (last.kind.clone(), last.id.clone());
        Ok(Some(page))
    }

    async fn encrypt_row(&self, row: &mut AuthRow) -> Result<()> {
        let key = self.inner.keys.current().await?;
        row.body = key.encrypt(&row.context(), std::mem::take(&mut row.body))?;
        row.key_id = Some(key.id.clone());
        Ok(())
    }

    async fn decrypt_row(&self, row: &mut AuthRow) -> Result<()> {
        let Some(key_id) = row.key_id.take() else { return Ok(()) };
        let key = self.inner.keys.named(&key_id).await?;
        row.body = key.decrypt(&row.context(), &row.body).ok_or_else(|| malformed(&row.kind))?;
        Ok(())
    }
}

impl AuthRow {
    /// Ties a ciphertext to its row, so that one principal's cannot be copied to another.
    fn context(&self) -> String {
        serde_json::json!([self.kind, self.id, self.principal]).to_string()
    }
}

fn new_version() -> Result<i64> {
    random_bytes().map(i64::from_le_bytes)
}

fn malformed(kind: &str) -> StoreError {
    StoreError::Malformed(format!("a record of the kind `{kind}`"))
}
