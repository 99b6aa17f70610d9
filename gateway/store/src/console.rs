//! How `toolgate console` finds a running gateway, and lets a browser in without showing it the admin token.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use ulid::Ulid;

use crate::{Store, StoreError};

const URL_FORMAT: &str = "toolgate-url-1 ";

/// It stands until this is dropped, or the process dies.
#[derive(Debug)]
pub struct Announcement {
    _locked: File,
}

/// A credential that is sealed to the admin token, and so ends when that is replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Stands in a link, and is good for one [`Session`](Self::Session).
    Ticket,
    Session,
}

impl Pass {
    fn terms(self) -> (&'static str, Duration) {
        match self {
            Self::Ticket => ("ticket1.", Duration::from_secs(600)),
            Self::Session => ("console1.", Duration::from_secs(12 * 3600)),
        }
    }
}

impl Store {
    /// `None` if another gateway was first. Blocks.
    pub fn announce_admin(&self, url: &str) -> Option<Announcement> {
        let _guard = self.folder.lock().ok()?;
        let mut file =
            File::options().create(true).append(true).open(self.folder.admin_url()).ok()?;
        file.try_lock().ok()?;
        file.set_len(0).and_then(|()| writeln!(file, "{URL_FORMAT}{url}")).ok()?;
        Some(Announcement { _locked: file })
    }

    /// Never that of a gateway that has stopped, as anything could be listening there now. Blocks.
    pub fn announced_admin(&self) -> Option<String> {
        let (_guard, path) = (self.folder.lock().ok()?, self.folder.admin_url());
        File::open(&path).ok()?.try_lock_shared().err()?;
        Some(fs::read_to_string(path).ok()?.trim().strip_prefix(URL_FORMAT)?.to_owned())
    }

    pub fn issue(&self, pass: Pass, admin_token: &str) -> String {
        self.seal.close(&format!("{}{}", pass.terms().0, Ulid::generate()), admin_token)
    }

    /// When it expires, if it is good at `now`.
    fn honours(
        &self,
        pass: Pass,
        sealed: &str,
        admin_token: &str,
        now: SystemTime,
    ) -> Option<SystemTime> {
        let (mark, lifetime) = pass.terms();
        let id: Ulid = self.seal.open(sealed, admin_token)?.strip_prefix(mark)?.parse().ok()?;
        Some(id.datetime() + lifetime).filter(|expires| now < *expires)
    }

    /// Whether this is a session that has neither expired nor been ended.
    pub async fn is_open_session(
        &self,
        sealed: &str,
        admin_token: &str,
    ) -> Result<bool, StoreError> {
        match self.unseal(Pass::Session, sealed, admin_token) {
            Some((id, _)) => Ok(!self.lookups.session_has_ended(id).await?),
            None => Ok(false),
        }
    }

    /// Ends a session for every gateway that uses this store. Any other credential is left as it is.
    pub async fn sign_out(&self, sealed: &str, admin_token: &str) -> Result<(), StoreError> {
        match self.unseal(Pass::Session, sealed, admin_token) {
            Some((id, expires)) => self.lookups.end_session(id, expires).await,
            None => Ok(()),
        }
    }

    /// The id of a pass that is good now, and when it expires.
    fn unseal(&self, pass: Pass, sealed: &str, admin_token: &str) -> Option<(String, SystemTime)> {
        let expires = self.honours(pass, sealed, admin_token, SystemTime::now())?;
        Some((sealed.rsplit_once('.')?.0.to_owned(), expires))
    }

    /// A session, unless the ticket is bad or has been used.
    pub async fn redeem(
        &self,
        ticket: &str,
        admin_token: &str,
    ) -> Result<Option<String>, StoreError> {
        let Some((id, expires)) = self.unseal(Pass::Ticket, ticket, admin_token) else {
            return Ok(None);
        };
        Ok(self.lookups.use_up(id, expires).await?.then(|| self.issue(Pass::Session, admin_token)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_is_good_only_in_time_for_its_purpose_and_under_its_token() {
        let folder = tempfile::tempdir().unwrap();
        let (store, now) = (Store::in_folder(folder.path(), None).unwrap(), SystemTime::now());
        for (pass, other, minutes) in
            [(Pass::Ticket, Pass::Session, 10), (Pass::Session, Pass::Ticket, 720)]
        {
            let sealed = store.issue(pass, "token");
            let is_good = |pass, token, minutes: u64| {
                store
                    .honours(pass, &sealed, token, now + Duration::from_secs(60 * minutes))
                    .is_some()
            };
            assert!(is_good(pass, "token", minutes - 1));
            assert!(
                !is_good(pass, "token", minutes + 1)
                    && !is_good(pass, "another", 0)
                    && !is_good(other, "token", 0)
            );
        }
    }
}
