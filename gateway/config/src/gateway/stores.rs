//! `[store]`: where replicas keep what they share.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolgate_core::url_password;

use crate::reader::types::{NonEmptyList, Time, Word, string_schema};
use crate::reader::{Field, Key, Keys, ValueType, defaults, keys};

const MIN_KEY_CHARS: usize = 32;

keys! {
    /// Where replicas keep what they share. Without it, all is in the state folder.
    pub struct StoreKeys<'a> {
        /// The URL of a PostgreSQL database, for the ledger and all other state.
        postgres: Word,
        /// The URL of a Redis or Valkey server, for limits.
        redis: Word,
        /// How long a replica can be out of touch before it counts as dead.
        lease: Time<3000, 1> = Duration::from_secs(15),
        /// The only authorities to trust for PostgreSQL and Redis, in PEM form.
        ca_file: PathBuf,
        /// While Redis is away, each replica counts by itself, and refuses no call for that.
        limits_fail_open: bool = false,
        /// The URL at which other replicas reach this one.
        advertise: Uri,
        /// Encrypts the credentials in the store: 32 or more random characters. Of several, the
        /// first encrypts and all decrypt.
        encryption_key: NonEmptyList<EncryptionKey>,
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Stores {
    pub postgres: Option<String>,
    pub redis: Option<String>,
    /// The only authorities to trust for PostgreSQL and Redis.
    pub ca_file: Option<PathBuf>,
    /// How long a replica can be out of touch before it counts as dead.
    pub lease: Duration,
    /// While Redis is away, each replica counts by itself.
    pub limits_fail_open: bool,
    /// Where other replicas reach this one.
    pub advertise: Option<Uri>,
    /// The first encrypts, and all decrypt. Without any, the state folder has a key.
    pub encryption_keys: Vec<String>,
    /// `encryption_key` is given, even if it could not be read. The state folder's key must then
    /// not be used in its place.
    pub has_encryption_key: bool,
    /// False if `postgres` is given and could not be read. The state folder must then not be used
    /// in the database's place.
    pub is_known: bool,
}

// The URLs can hold passwords.
impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stores(..)")
    }
}

impl Default for Stores {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl Stores {
    pub(crate) fn read(keys: StoreKeys<'_>) -> Self {
        let example = "postgres://user:password@host/database";
        let postgres = read_url(&keys.postgres, ["postgres", "postgresql"], example);
        let stores = Self {
            is_known: postgres.is_some() || !keys.postgres.is_given(),
            postgres,
            lease: keys.lease.read(),
            redis: read_url(&keys.redis, ["redis", "rediss"], "redis://:password@host:6379"),
            ca_file: keys.ca_file.read(),
            limits_fail_open: keys.limits_fail_open.read_checked(|fails_open, field| {
                if fails_open && !keys.redis.is_given() {
                    return field.reject("goes only with `redis`", "add that, or remove this");
                }
                Some(fails_open)
            }),
            advertise: keys.advertise.read(),
            has_encryption_key: keys.encryption_key.is_given(),
            encryption_keys: keys.encryption_key.read().unwrap_or_default(),
        };
        keys.check_keys();
        stores
    }
}

/// A secret that is long enough to derive a key from.
pub struct EncryptionKey;

impl ValueType<'_> for EncryptionKey {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let key = field.word()?;
        field.reader.keep_secret(&key);
        if key.chars().count() < MIN_KEY_CHARS {
            let problem = format!("is shorter than {MIN_KEY_CHARS} characters");
            return field.reject(&problem, "make one with `openssl rand -hex 32`");
        }
        Some(key)
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A URL with one of `schemes`, which is put in lower case. Its password is kept secret.
fn read_url(key: &Key<'_, Word>, schemes: [&str; 2], example: &str) -> Option<String> {
    key.read_then(|url, field| {
        let parameters = url.split(['?', '&']).skip(1);
        let in_query = parameters.filter_map(|pair| pair.strip_prefix("password="));
        for password in url_password(&url).into_iter().chain(in_query) {
            field.reader.keep_secret(password);
            field.reader.keep_secret(&percent_decode_str(password).decode_utf8_lossy());
        }
        match url.split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            Some((scheme, rest)) if schemes.contains(&scheme.as_str()) => {
                Some(format!("{scheme}://{rest}"))
            }
            _ => field.reject("is not such a URL", format!(r#"write it like "{example}""#)),
        }
    })
}
