//! How `toolgate console` finds a running gateway, and lets a browser in without showing it the
//! admin token.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use ulid::Ulid;

use crate::Store;
use crate::error::Result;

const URL_FORMAT: &str = "toolgate-url-1 ";
const TICKET_PREFIX: &str = "ticket1.";
const TICKET_LIFETIME: Duration = Duration::from_secs(600);

/// Keeps the admin listener's address announced until it is dropped, or the process dies.
#[derive(Debug)]
pub struct Announcement {
    _locked: File,
}

/// A ticket whose seal holds and which has not expired. It may still have been used.
struct ValidTicket<'a> {
    id: &'a str,
    expires: SystemTime,
}

impl Store {
    /// Says where the admin listener is. `None` if another gateway was first. Blocks.
    pub fn announce_admin(&self, url: &str) -> Option<Announcement> {
        let folder = &self.inner.folder;
        let _guard = folder.lock().ok()?;
        let mut file = File::options().create(true).append(true).open(folder.admin_url()).ok()?;
        file.try_lock().ok()?;
        file.set_len(0).ok()?;
        writeln!(file, "{URL_FORMAT}{url}").ok()?;
        Some(Announcement { _locked: file })
    }

    /// The address of a running gateway's admin listener. That of one that has stopped is never
    /// returned, as anything could be listening there now. Blocks.
    pub fn announced_admin(&self) -> Option<String> {
        let _guard = self.inner.folder.lock().ok()?;
        let path = self.inner.folder.admin_url();
        let is_held = File::open(&path).ok()?.try_lock_shared().is_err();
        if !is_held {
            return None;
        }
        let text = fs::read_to_string(path).ok()?;
        text.trim().strip_prefix(URL_FORMAT).map(String::from)
    }

    /// A ticket for a link, which signs one browser in. It is sealed to the admin token, and so
    /// ends when that is replaced.
    pub fn issue_ticket(&self, admin_token: &str) -> String {
        self.seal().close(&format!("{TICKET_PREFIX}{}", Ulid::generate()), admin_token)
    }

    /// Spends a ticket. False if it is bad or has been used.
    pub async fn redeem_ticket(&self, ticket: &str, admin_token: &str) -> Result<bool> {
        match self.unseal_ticket(ticket, admin_token, SystemTime::now()) {
            Some(ticket) => self.end_session(ticket.id, ticket.expires).await,
            None => Ok(false),
        }
    }

    fn unseal_ticket<'a>(
        &self,
        sealed: &'a str,
        admin_token: &str,
        now: SystemTime,
    ) -> Option<ValidTicket<'a>> {
        let id = self.seal().open(sealed, admin_token)?;
        let issued: Ulid = id.strip_prefix(TICKET_PREFIX)?.parse().ok()?;
        let expires = issued.datetime() + TICKET_LIFETIME;
        (now < expires).then_some(ValidTicket { id, expires })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_ticket_is_good_only_in_time_and_under_its_token() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_folder(folder.path()).await.unwrap();
        let now = SystemTime::now();
        let ticket = store.issue_ticket("token");
        let is_good = |token, minutes: u64| {
            store.unseal_ticket(&ticket, token, now + Duration::from_secs(60 * minutes)).is_some()
        };
        assert!(is_good("token", 9));
        assert!(!is_good("token", 11));
        assert!(!is_good("another", 0));
    }
}
