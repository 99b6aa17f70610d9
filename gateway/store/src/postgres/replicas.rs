//! Where the other replicas are, and which of them holds what cannot move.
//!
//! A subject, such as a session, has a *home*: the replica that its requests are forwarded to. It
//! also remembers its *keeper*, the replica that last ran a child for it, so that a caller can be
//! told once that the child has gone.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::Server;
use super::connection::{Connection, Row};
use super::locks::AdvisoryLock;
use crate::error::Result;

const SERVING: &str =
    "SELECT id, address FROM owners WHERE address IS NOT NULL AND seen_at + lease > now_us()";
const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone)]
pub struct Replicas {
    server: Server,
    /// The id of this process.
    pub id: Arc<str>,
}

#[derive(Debug, Clone)]
pub struct Replica {
    pub id: String,
    /// A URL without a path.
    pub address: String,
}

/// Where a subject's requests are served.
#[derive(Debug)]
pub enum SessionHost {
    Here,
    /// Here from now on. The children that it had were on a replica that has gone.
    Lost,
    At(Replica),
}

/// A row of `homes`.
#[derive(Clone, PartialEq, Eq)]
struct Home {
    owner: String,
    keeper: Option<String>,
    /// It has more than a day left, so it needs no renewal.
    is_fresh: bool,
}

impl fmt::Debug for Replicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replicas").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Replicas {
    pub(super) fn new(server: Server, id: Arc<str>) -> Self {
        Self { server, id }
    }

    /// The address at which others can reach `listener`. For one on every interface, that is the
    /// address from which the database is reached.
    pub async fn own_address(&self, mut listener: SocketAddr) -> Result<SocketAddr> {
        if listener.ip().is_unspecified() {
            let sql = "SELECT inet_client_addr()";
            let seen: Option<IpAddr> = self.server.for_call().await?.scalar(sql, &[]).await?;
            // Over a Unix socket the server sees no address, and is on this machine.
            listener.set_ip(seen.unwrap_or(Ipv4Addr::LOCALHOST.into()));
        }
        Ok(listener)
    }

    /// Tells the other replicas where to reach this one.
    pub async fn advertise(&self, url: &str) -> Result<()> {
        let sql = "UPDATE owners SET address = $2 WHERE id = $1";
        let url = url.trim_end_matches('/');
        self.server.for_call().await?.run(sql, &[&self.me(), &url]).await?;
        Ok(())
    }

    /// The replica with this id, unless it has gone.
    pub async fn find(&self, id: String) -> Result<Option<Replica>> {
        find_serving(&*self.server.for_call().await?, &id).await
    }

    pub async fn others(&self) -> Result<Vec<Replica>> {
        let sql = format!("{SERVING} AND id <> $1");
        let rows = self.server.for_call().await?.rows(&sql, &[&self.me()]).await?;
        rows.iter().map(read_replica).collect()
    }

    /// Finds the home of `subject`. This replica becomes it if there is none, or if it has gone or
    /// is the `unreachable` one. A home is forgotten a day or two after it was last asked for.
    pub async fn home(
        &self,
        subject: String,
        needs_child: bool,
        unreachable: Option<String>,
    ) -> Result<SessionHost> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Home(&subject)]).await?;
        let stored = read_home(&transaction, &subject).await?;
        let mut home = match &stored {
            Some(stored) => Home { is_fresh: true, ..stored.clone() },
            None => Home { owner: self.me().into(), keeper: None, is_fresh: true },
        };
        let mut elsewhere = None;
        if home.owner != self.me() && unreachable.as_ref() != Some(&home.owner) {
            elsewhere = find_serving(&transaction, &home.owner).await?;
        }
        let host = match elsewhere {
            Some(replica) => SessionHost::At(replica),
            None => home.move_to(self.me(), needs_child),
        };
        if stored.as_ref() != Some(&home) {
            store_home(&transaction, &subject, &home).await?;
        }
        transaction.commit().await?;
        Ok(host)
    }

    fn me(&self) -> &str {
        &self.id
    }
}

impl Home {
    fn move_to(&mut self, me: &str, needs_child: bool) -> SessionHost {
        self.owner = me.into();
        if !needs_child {
            return SessionHost::Here;
        }
        match self.keeper.replace(me.into()) {
            Some(earlier) if earlier != me => SessionHost::Lost,
            _ => SessionHost::Here,
        }
    }
}

/// Forgets the homes that have expired.
pub async fn sweep(connection: &Connection) -> Result<()> {
    connection.run("DELETE FROM homes WHERE expires_at < (SELECT now_us())", &[]).await?;
    Ok(())
}

async fn read_home(connection: &Connection, subject: &str) -> Result<Option<Home>> {
    let sql = "SELECT owner, keeper, expires_at > now_us() + $2 FROM homes WHERE subject = $1";
    let Some(row) = connection.row(sql, &[&subject, &DAY_MICROS]).await? else { return Ok(None) };
    Ok(Some(Home { owner: row.get(0)?, keeper: row.get(1)?, is_fresh: row.get(2)? }))
}

async fn store_home(connection: &Connection, subject: &str, home: &Home) -> Result<()> {
    let sql = "INSERT INTO homes VALUES ($1, $2, $3, now_us() + $4) ON CONFLICT (subject)
        DO UPDATE SET owner = $2, keeper = $3, expires_at = excluded.expires_at";
    connection.run(sql, &[&subject, &home.owner, &home.keeper, &(2 * DAY_MICROS)]).await?;
    Ok(())
}

async fn find_serving(connection: &Connection, id: &str) -> Result<Option<Replica>> {
    let row = connection.row(&format!("{SERVING} AND id = $1"), &[&id]).await?;
    row.as_ref().map(read_replica).transpose()
}

fn read_replica(row: &Row) -> Result<Replica> {
    Ok(Replica { id: row.get(0)?, address: row.get(1)? })
}
