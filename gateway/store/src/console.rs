//! How `toolgate console` finds a running gateway, and lets a browser in without showing it the
//! admin token.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use ulid::Ulid;

use crate::Store;
use crate::error::Result;

const URL_FORMAT: &str = "toolgate-url-1 ";

/// Keeps the admin listener's address announced until it is dropped, or the process dies.
#[derive(Debug)]
pub struct Announcement {
    _locked: File,
}

/// A credential that is sealed to the admin token, and so ends when that is replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConsoleToken {
    /// Stands in a link, and is good for one [`Session`](Self::Session).
    Ticket,
    Session,
}

/// A pass whose seal holds and which has not expired. It may still have been ended.
struct ValidPass<'a> {
    id: &'a str,
    expires: SystemTime,
}

impl ConsoleToken {
    fn prefix(self) -> &'static str {
        match self {
            Self::Ticket => "ticket1.",
            Self::Session => "console1.",
        }
    }

    fn lifetime(self) -> Duration {
        match self {
            Self::Ticket => Duration::from_secs(600),
            Self::Session => Duration::from_secs(12 * 3600),
        }
    }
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

    pub fn issue(&self, pass: ConsoleToken, admin_token: &str) -> String {
        self.seal().close(&format!("{}{}", pass.prefix(), Ulid::generate()), admin_token)
    }

    /// Exchanges a ticket for a session, unless the ticket is bad or has been used.
    pub async fn redeem(&self, ticket: &str, admin_token: &str) -> Result<Option<String>> {
        let Some(ticket) =
            self.unseal(ConsoleToken::Ticket, ticket, admin_token, SystemTime::now())
        else {
            return Ok(None);
        };
        let was_unused = self.end_session(ticket.id, ticket.expires).await?;
        Ok(was_unused.then(|| self.issue(ConsoleToken::Session, admin_token)))
    }

    /// Whether this is a session that has neither expired nor been ended.
    pub async fn is_open_session(&self, sealed: &str, admin_token: &str) -> Result<bool> {
        match self.unseal(ConsoleToken::Session, sealed, admin_token, SystemTime::now()) {
            Some(session) => Ok(!self.session_has_ended(session.id).await?),
            None => Ok(false),
        }
    }

    /// Ends a session for every gateway that uses this store. Any other credential is left alone.
    pub async fn sign_out(&self, sealed: &str, admin_token: &str) -> Result<()> {
        if let Some(session) =
            self.unseal(ConsoleToken::Session, sealed, admin_token, SystemTime::now())
        {
            self.end_session(session.id, session.expires).await?;
        }
        Ok(())
    }

    fn unseal<'a>(
        &self,
        pass: ConsoleToken,
        sealed: &'a str,
        admin_token: &str,
        now: SystemTime,
    ) -> Option<ValidPass<'a>> {
        let id = self.seal().open(sealed, admin_token)?;
        let issued: Ulid = id.strip_prefix(pass.prefix())?.parse().ok()?;
        let expires = issued.datetime() + pass.lifetime();
        (now < expires).then_some(ValidPass { id, expires })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_pass_is_good_only_in_time_for_its_purpose_and_under_its_token() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_folder(folder.path()).await.unwrap();
        let now = SystemTime::now();
        for (pass, other, minutes) in [
            (ConsoleToken::Ticket, ConsoleToken::Session, 10),
            (ConsoleToken::Session, ConsoleToken::Ticket, 720),
        ] {
            let sealed = store.issue(pass, "token");
            let is_good = |pass, token, minutes: u64| {
                let then = now + Duration::from_secs(60 * minutes);
                store.unseal(pass, &sealed, token, then).is_some()
            };
            assert!(is_good(pass, "token", minutes - 1));
            assert!(!is_good(pass, "token", minutes + 1));
            assert!(!is_good(pass, "another", 0));
            assert!(!is_good(other, "token", 0));
        }
    }
}
