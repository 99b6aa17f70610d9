//! Where the other replicas are, and which of them holds what cannot move.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ulid::Ulid;

use crate::error::Outcome;
use crate::postgres::Postgres;
use crate::sql::{Db, Row};

const SERVING: &str =
    "SELECT id, address FROM owners WHERE address IS NOT NULL AND seen_at + lease > now_us()";
const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Debug, Clone)]
pub struct Replicas {
    pub(crate) postgres: Arc<Postgres>,
    /// This process's.
    pub id: Arc<str>,
}

#[derive(Debug, Clone)]
pub struct Replica {
    pub id: String,
    /// A URL without a path.
    pub address: String,
}

#[derive(Debug)]
pub enum SessionHost {
    Here,
    /// Here from now on. The children that it had were on a replica that has gone.
    Lost,
    At(Replica),
}

fn read_replica(row: &Row<'_>) -> Outcome<Replica> {
    Ok(Replica { id: row.get(0)?, address: row.get(1)? })
}

fn serving(db: Db<'_>, id: &str) -> Outcome<Option<Replica>> {
    db.row(&format!("{SERVING} AND id = ?1"), &[&id], read_replica)
}

impl Replicas {
    pub(crate) fn new(postgres: &Arc<Postgres>) -> Self {
        Self { postgres: Arc::clone(postgres), id: Ulid::generate().to_string().into() }
    }

    /// For a listener on every interface, the address is the one from which the database is reached.
    pub async fn own_address(&self, mut listener: SocketAddr) -> Outcome<SocketAddr> {
        if listener.ip().is_unspecified() {
            let seen = self.postgres.borrow(|connection| {
                connection.db().value::<Option<String>>("SELECT host(inet_client_addr())", &[])
            })?;
            listener.set_ip(
                seen.flatten()
                    .and_then(|ip| ip.parse().ok())
                    .unwrap_or(IpAddr::from([127, 0, 0, 1])),
            );
        }
        Ok(listener)
    }

    /// Tells the other replicas where to reach this one.
    pub async fn advertise(&self, url: &str) -> Outcome<()> {
        let url = url.trim_end_matches('/');
        self.postgres.borrow(|connection| {
            connection
                .db()
                .run("UPDATE owners SET address = ?2 WHERE id = ?1", &[&&*self.id, &url])
                .map(drop)
        })
    }

    /// `None` if it has gone.
    pub async fn find(&self, id: String) -> Outcome<Option<Replica>> {
        self.postgres.with(move |connection| serving(connection.db(), &id)).await
    }

    pub async fn others(&self) -> Outcome<Vec<Replica>> {
        let me = Arc::clone(&self.id);
        self.postgres
            .with(move |connection| {
                connection.db().rows(&format!("{SERVING} AND id <> ?1"), &[&&*me], read_replica)
            })
            .await
    }

    /// This replica becomes the home of a `subject` that has none, or one that is gone or `unreachable`.
    /// A home is forgotten a day or two after it was last asked for.
    pub async fn home(
        &self,
        subject: String,
        needs_child: bool,
        unreachable: Option<String>,
    ) -> Outcome<SessionHost> {
        let me = self.id.to_string();
        let found = self.postgres.with(move |connection| {
            let (db, transaction) = (connection.db(), connection.begin()?);
            db.exclude("home", &subject)?;
            let sql = "SELECT owner, keeper, expires_at > now_us() + ?2 FROM homes WHERE subject = ?1";
            let stored = db.row(sql, &[&subject, &DAY_MICROS], |row| Ok((row.get::<String>(0)?, row.get::<Option<String>>(1)?, row.get(2)?)))?;
            let (owner, keeper, is_fresh) = stored.unwrap_or((me.clone(), None, false));
            let elsewhere = if owner == me || unreachable.as_ref() == Some(&owner) { None } else { serving(db, &owner)? };
            let (home, next) = match elsewhere {
                Some(replica) => (SessionHost::At(replica), (&owner, keeper.as_ref())),
                None if !needs_child => (SessionHost::Here, (&me, keeper.as_ref())),
                None if keeper.as_ref().is_some_and(|keeper| *keeper != me) => (SessionHost::Lost, (&me, Some(&me))),
                None => (SessionHost::Here, (&me, Some(&me))),
            };
            if !is_fresh || next != (&owner, keeper.as_ref()) {
                let sql = "INSERT INTO homes VALUES (?1, ?2, ?3, now_us() + ?4) ON CONFLICT (subject) DO UPDATE
                           SET owner = ?2, keeper = ?3, expires_at = excluded.expires_at";
                db.run(sql, &[&subject, next.0, &next.1, &(2 * DAY_MICROS)])?;
            }
            transaction.commit().map(|()| home)
        });
        found.await
    }

    pub async fn sweep(&self) -> Outcome<()> {
        let sql = "DELETE FROM homes WHERE expires_at < (SELECT now_us())";
        self.postgres.with(|connection| connection.db().run(sql, &[]).map(drop)).await
    }
}
