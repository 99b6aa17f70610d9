//! `[store]`: where replicas keep what they share.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use toolgate_core::url_password;

use crate::endpoint::read_url;
use crate::field::Field;
use crate::table::Table;

#[derive(Clone, PartialEq, Eq)]
pub struct Stores {
    pub postgres: Option<String>,
    pub redis: Option<String>,
    /// The only authorities to trust for the two.
    pub ca_file: Option<PathBuf>,
    /// How long a replica can be out of touch before it counts as dead.
    pub lease: Duration,
    /// While Redis is away, each replica counts by itself.
    pub limits_fail_open: bool,
    /// Where other replicas reach this one.
    pub advertise: Option<http::Uri>,
    /// False if `postgres` is there and could not be read. The state folder is then no stand-in for it.
    pub is_known: bool,
}

// It holds credentials.
impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stores(..)")
    }
}

impl Default for Stores {
    fn default() -> Self {
        Self {
            postgres: None,
            redis: None,
            ca_file: None,
            lease: Duration::from_secs(15),
            limits_fail_open: false,
            advertise: None,
            is_known: true,
        }
    }
}

impl Stores {
    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let postgres = table.take("postgres").map(|field| {
            read_address(
                field,
                ["postgres", "postgresql"],
                "postgres://user:password@host/database",
            )
        });
        let redis = table.take("redis");
        let fails_open = |field: Field<'_>| match field.boolean()? {
            true if redis.is_none() => {
                field.reject("goes only with `redis`", "add that, or remove this")
            }
            chosen => Some(chosen),
        };
        let lease =
            table.take("lease").and_then(|field| field.duration_in(Duration::from_secs(3), 1));
        let stores = Self {
            is_known: postgres.as_ref().is_none_or(Option::is_some),
            postgres: postgres.flatten(),
            redis: redis.and_then(|field| {
                read_address(field, ["redis", "rediss"], "redis://:password@host:6379")
            }),
            ca_file: table.take("ca_file").and_then(Field::path),
            lease: lease.unwrap_or(Self::default().lease),
            limits_fail_open: table
                .take("limits_fail_open")
                .and_then(fails_open)
                .unwrap_or_default(),
            advertise: table.take("advertise").and_then(read_url),
        };
        table.finish(&[]);
        stores
    }
}

fn read_address(field: Field<'_>, schemes: [&str; 2], example: &str) -> Option<String> {
    let text = field.word()?;
    let in_query = text.split(['?', '&']).skip(1).filter_map(|pair| pair.strip_prefix("password="));
    for password in url_password(&text).into_iter().chain(in_query) {
        field.reader.keep_secret(password);
        field.reader.keep_secret(&percent_decode_str(password).decode_utf8_lossy());
    }
    match text.split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
        Some((scheme, rest)) if schemes.contains(&scheme.as_str()) => {
            Some(format!("{scheme}://{rest}"))
        }
        _ => field.reject("is not such a URL", format!(r#"write it like "{example}""#)),
    }
}
