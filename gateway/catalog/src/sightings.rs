//! The unapproved definitions that this deployment has seen, kept in its state folder.
//!
//! `lock diff` and `lock approve` each start a server of their own. That server does not list a
//! tool that appears only after some call, and what it does list can have a new hash each time. So
//! a running gateway and a review both keep what they saw here, and a review reads it back. Nothing
//! here is ever served: it can only be shown, and then approved. Everything here blocks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolgate_config::{Config, Namespace, memory};

use crate::meaning::is_same;
use crate::{Change, Definition, Item, Listing, Lock, LockError};

/// A server chooses how much it offers, and must not be able to fill the disk.
const MAX_BYTES: usize = 8 << 20;
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Sightings<'a> {
    namespace: &'a Namespace,
    file: PathBuf,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sighting {
    /// The definition, as JSON text.
    json: String,
    /// The server listed it only after it had been running for a while.
    is_late: bool,
    first_seen: SystemTime,
}

/// By item, in the form in which items are stored.
type Stored = BTreeMap<String, Sighting>;

impl Sighting {
    fn definition(&self) -> Option<Definition> {
        Definition::new(&self.json).ok()
    }

    fn is_of(&self, namespace: &Namespace, definition: &Definition) -> bool {
        self.definition().is_some_and(|own| is_same(namespace, &own, definition))
    }
}

impl<'a> Sightings<'a> {
    pub fn of(config: &Config, namespace: &'a Namespace) -> Self {
        let file = memory::in_state(&config.gateway, &format!("seen-{}", namespace.name));
        Self { namespace, file }
    }

    /// Keeps the live definitions of the `changes` that a running gateway has found in `listing`.
    /// `earlier` is the first and the latest listing on the same connection, if it has had one.
    pub fn note_served(
        &self,
        changes: &[&Change],
        listing: &Listing,
        earlier: Option<[&Listing; 2]>,
    ) -> Result<(), LockError> {
        self.update(changes, earlier.map(|[first, _]| first), |item, sighting| {
            let live = listing.items.get(item);
            if live.is_some_and(|live| sighting.is_of(self.namespace, live)) {
                return true;
            }
            match earlier {
                // What an earlier version of the server listed at its start is out of date.
                None => sighting.is_late,
                // So is a change that the server has taken back.
                Some([_, latest]) => {
                    let was = latest.items.get(item);
                    live.is_none() || !was.is_some_and(|was| sighting.is_of(self.namespace, was))
                }
            }
        })
    }

    /// Keeps the live definitions of the `changes` that a review shows.
    pub fn note_shown(&self, changes: &[&Change]) -> Result<(), LockError> {
        self.update(changes, None, |_, _| true)
    }

    /// Forgets what was seen of the items of these approved changes.
    pub fn forget(&self, approved: &[&Change]) -> Result<(), LockError> {
        self.update(&[], None, |item, _| approved.iter().all(|change| change.item != *item))
    }

    /// Whether a running server was seen to add this item after its start.
    pub fn is_late(&self, item: &Item) -> Result<bool, LockError> {
        Ok(self.read()?.get(&item.to_string()).is_some_and(|sighting| sighting.is_late))
    }

    /// What the server is taken to list without being asked: its pins, but for what has been seen
    /// to differ, and less the items that a running gateway has found `removed`. `None` if it is as
    /// it was pinned.
    pub fn last_listing(
        &self,
        lock: &Lock,
        removed: &[String],
    ) -> Result<Option<Listing>, LockError> {
        let stored = self.read()?;
        let Some(pins) = lock.namespaces.get(&self.namespace.name) else { return Ok(None) };
        if stored.is_empty() && removed.is_empty() {
            return Ok(None);
        }
        let mut listing = Listing::default();
        listing.items.extend(pins.iter().map(|(item, pin)| (item.clone(), pin.definition.clone())));
        let seen = stored.iter().filter_map(|(key, seen)| Item::parse(key).zip(seen.definition()));
        listing.items.extend(seen);
        listing.items.retain(|item, _| !removed.contains(&item.to_string()));
        Ok(Some(listing))
    }

    /// Adds what has been seen to the `listing` of a server that has just started. A definition
    /// that says the same as a listed one takes its place, so that its hash stays as it was shown.
    pub fn complete(&self, listing: &mut Listing, lock: &Lock) -> Result<(), LockError> {
        let pins = lock.namespaces.get(&self.namespace.name);
        for (key, sighting) in self.read()? {
            let (Some(item), Some(seen)) = (Item::parse(&key), sighting.definition()) else {
                continue;
            };
            let pin = pins.and_then(|pins| pins.get(&item));
            let is_pinned = |live| pin.is_some_and(|pin| pin.matches(self.namespace, live));
            let is_at_run_time = match listing.items.get(&item) {
                _ if listing.unreadable.contains_key(&item) || is_pinned(&seen) => continue,
                Some(live) if is_same(self.namespace, &seen, live) => false,
                Some(live) if sighting.is_late && is_pinned(live) => true,
                None if pin.is_none_or(|pin| pin.is_run_time) => true,
                _ => continue,
            };
            if is_at_run_time {
                listing.at_run_time.insert(item.clone());
            }
            listing.items.insert(item, seen);
        }
        Ok(())
    }

    /// Drops the sightings that `keeps` rejects, and adds `changes`, with other processes shut out.
    fn update(
        &self,
        changes: &[&Change],
        first: Option<&Listing>,
        keeps: impl Fn(&Item, &Sighting) -> bool,
    ) -> Result<(), LockError> {
        let mut live = changes
            .iter()
            .filter_map(|change| Some((&change.item, change.live.as_ref()?)))
            .peekable();
        if live.peek().is_none() && !self.file.exists() {
            return Ok(());
        }
        let failed = |source| LockError::Write { path: self.file.clone(), source };
        let _guard = self.shut_others_out().map_err(failed)?;

        let mut stored = self.read()?;
        stored.retain(|key, sighting| Item::parse(key).is_some_and(|item| keeps(&item, sighting)));
        let mut bytes: usize = stored.values().map(|sighting| sighting.json.len()).sum();
        for (item, definition) in live {
            let key = item.to_string();
            let is_known =
                stored.get(&key).is_some_and(|own| own.is_of(self.namespace, definition));
            if is_known || bytes + definition.json.len() > MAX_BYTES {
                continue;
            }
            bytes += definition.json.len();
            let is_late = first.is_some_and(|first| {
                first.items.get(item).is_none_or(|was| !is_same(self.namespace, was, definition))
            });
            let json = definition.json.to_string();
            stored.insert(key, Sighting { json, is_late, first_seen: SystemTime::now() });
        }
        memory::write(&self.file, &stored).map_err(failed)
    }

    /// The file's own inode changes with each replacement, so another beside it carries the lock.
    fn shut_others_out(&self) -> io::Result<File> {
        let path = self.file.with_extension("lock");
        path.parent().map_or(Ok(()), memory::create_state_folder)?;
        // Reading is enough for a lock, and root may have made the file.
        let guard = File::open(&path).or_else(|_| File::create(&path))?;
        guard.lock()?;
        Ok(guard)
    }

    fn read(&self) -> Result<Stored, LockError> {
        let mut stored: Stored = match memory::read(&self.file) {
            Ok(stored) => stored.unwrap_or_default(),
            // Without its sightings less can be approved, never more, and they will be made again.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof
                ) =>
            {
                Stored::new()
            }
            Err(source) => return Err(LockError::Read { path: self.file.clone(), source }),
        };
        stored.retain(|_, own| !own.first_seen.elapsed().is_ok_and(|age| age > LIFETIME));
        Ok(stored)
    }
}
