//! The registry's dealings with `gateway.lock`: it pins a namespace on first sight, and takes up
//! what other processes have written.
//!
//! A lock that is missing or cannot be read never replaces the pins in force. Otherwise deleting
//! the file would be a way to have changed tools pinned afresh.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::spawn_blocking;
use toolgate_catalog::{
    Catalog, Item, Listing, Lock, LockError, LockFile, PinMemory, Pins, Scanner, Sightings,
    lint_namespace, pin_first,
};
use toolgate_config::{Config, FileWatcher, Namespace};
use toolgate_core::Event;
use toolgate_wire::text::printable;

use super::{CheckedListing, Inputs, Registry};
use crate::listing::pinned_event;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Registry {
    /// Reloads the lock whenever its file changes, until the runtime shuts down.
    pub async fn watch_lock(self: Arc<Self>) {
        let path = self.lock_path.clone();
        let mut watcher = FileWatcher::new(move || vec![path.clone()]);
        while watcher.changed(POLL_INTERVAL).await.is_ok() {
            let registry = Arc::clone(&self);
            if spawn_blocking(move || registry.reload_lock()).await.is_err() {
                return;
            }
        }
    }

    /// Takes up pins that another process has added or approved.
    pub fn reload_lock(self: &Arc<Self>) {
        let mut inputs = self.inputs.lock();
        // Editors and git remove a file for a moment as they replace it.
        if !self.lock_path.exists() {
            return;
        }
        let mut lock = match self.lock_file().read() {
            Ok(lock) => lock,
            Err(error) => {
                tracing::error!("keeping the earlier pins: {}", printable(&error.to_string()));
                return;
            }
        };
        for (namespace, listing) in &inputs.listings {
            listing.unmask_pins(namespace, &mut lock);
        }
        if lock == inputs.lock {
            return;
        }
        tracing::info!("gateway.lock has changed");
        let detail = json!({ "namespaces": differing_namespaces(&inputs.lock, &lock) });
        self.store.append_event(Event::now("lock_changed", detail));

        let mut outdated = Vec::new();
        for (name, pins) in &lock.namespaces {
            if let Some(listing) = inputs.listings.get(name)
                && let Some(namespace) = inputs.config.namespace(name)
                && is_outdated(namespace, listing, inputs.lock.namespaces.get(name), pins)
            {
                outdated.push(name.clone());
            }
        }
        remember_pins(&inputs.config, &lock);
        inputs.lock = lock;
        self.reconcile(&mut inputs, &outdated);
    }

    /// See [`Engine::take_up_sightings`](crate::Engine::take_up_sightings).
    pub fn take_up_sightings(
        &self,
        removed: &HashMap<String, Vec<String>>,
    ) -> Result<(), LockError> {
        let mut inputs = self.inputs.lock();
        let mut listings = HashMap::new();
        for namespace in &inputs.config.namespaces {
            let removed = removed.get(&namespace.name).map_or(&[][..], Vec::as_slice);
            let seen =
                Sightings::of(&inputs.config, namespace).last_listing(&inputs.lock, removed)?;
            listings.extend(seen.map(|listing| (namespace.name.clone(), Arc::new(listing))));
        }
        if listings != inputs.listings {
            inputs.listings = listings;
            self.swap_in(&inputs, self.build_catalog(&inputs));
        }
        Ok(())
    }

    /// The warnings about the pins in force, each after the name of its tool or namespace.
    pub fn scan_warnings(&self) -> Vec<(String, String)> {
        let Inputs { config, lock, listings, .. } = &*self.inputs.lock();
        let scanner = Scanner::new(config, lock);
        let mut warnings = Vec::new();
        for namespace in &config.namespaces {
            let Some(listing) = listings.get(&namespace.name) else { continue };
            for (item, finding) in scanner.scan_pinned(namespace, listing) {
                warnings.push((item, finding.to_string()));
            }
            for problem in lint_namespace(namespace, &Vec::from_iter(listing.tool_names()), true) {
                warnings.push((namespace.name.clone(), problem.to_string()));
            }
            for warning in &listing.warnings {
                warnings.push((namespace.name.clone(), warning.clone()));
            }
        }
        warnings
    }

    /// Pins those of these namespaces that have no pins, in one write of the lock.
    pub(super) fn pin_those_new(&self, inputs: &mut Inputs, mut new: Vec<(&Namespace, &Listing)>) {
        new.retain(|(namespace, _)| !inputs.lock.namespaces.contains_key(&namespace.name));
        if inputs.config.gateway.frozen || new.is_empty() {
            return;
        }
        // One that is left out of a lock that was written has had pins before.
        let error = self.pin(inputs, &new).err().unwrap_or(LockError::PinsLost);
        for (namespace, _) in new {
            if !inputs.lock.namespaces.contains_key(&namespace.name) {
                tracing::warn!(namespace = namespace.name, "its tools stay unpinned: {error}");
            }
        }
    }

    /// Pins the tools and prompts that a caller's own connection has listed, if the namespace has
    /// no pins yet. Its instructions may well be personal.
    pub fn pin_from_caller(&self, namespace: &Namespace, listing: &Listing) {
        let inputs = &mut *self.inputs.lock();
        let Some(settings) = inputs.config.namespace(&namespace.name).cloned() else { return };
        if !settings.starts_like(namespace) {
            return;
        }
        let mut common = listing.clone();
        common.items.remove(&Item::Instructions);
        self.pin_those_new(inputs, vec![(&settings, &common)]);
        self.swap_in(inputs, self.build_catalog(inputs));
    }

    /// Applies [`Listing::unmask_pins`] to the lock in memory, and to its file.
    pub(super) fn unmask_pins(&self, inputs: &mut Inputs, namespace: &str, listing: &Listing) {
        let has_changed = listing.unmask_pins(namespace, &mut inputs.lock);
        if !has_changed || inputs.config.gateway.frozen {
            return;
        }
        let updated = self.lock_file().update(|lock| {
            listing.unmask_pins(namespace, lock);
        });
        if let Err(error) = updated {
            tracing::warn!(namespace, "its pins stay masked in the file: {error}");
        }
    }

    fn pin(&self, inputs: &mut Inputs, new: &[(&Namespace, &Listing)]) -> Result<(), LockError> {
        let Inputs { config, listings, just_pinned, lock: known, .. } = inputs;
        let lost = PinMemory::of(config).lost(known)?;
        let never_pinned = new.iter().filter(|(namespace, _)| !lost.contains(&namespace.name));
        let never_pinned = Vec::from_iter(never_pinned.copied());
        // Another process may get there first.
        let mut pinned_here = Vec::new();
        *known = self.lock_file().update(|lock| {
            // If the file has gone, the other namespaces must not lose their pins with it.
            if !self.lock_path.exists() {
                lock.clone_from(known);
            }
            if never_pinned.is_empty() {
                return;
            }
            // What someone else has written may be an approval, which no scan overrules.
            if lock != known {
                just_pinned.clear();
            }
            let earlier: Vec<_> = just_pinned
                .iter()
                .filter_map(|name| Some((&**config.namespace(name)?, &**listings.get(name)?)))
                .collect();
            pinned_here = pin_first(config, lock, &never_pinned, &earlier);
        })?;
        if never_pinned.is_empty() {
            return Ok(());
        }
        remember_pins(config, known);
        let scanner = Scanner::new(config, known);
        for (namespace, listing) in never_pinned {
            let name = &namespace.name;
            let Some(pins) = known.namespaces.get(name).filter(|_| pinned_here.contains(name))
            else {
                continue;
            };
            tracing::info!(namespace = name, "pinned in gateway.lock");
            let warnings = scanner.scan_pinned(namespace, listing);
            for (tool, finding) in &warnings {
                tracing::warn!(tool, "{finding}");
            }
            self.store.append_event(pinned_event(name, pins, &warnings));
        }
        just_pinned.append(&mut pinned_here);
        Ok(())
    }

    fn lock_file(&self) -> LockFile {
        LockFile::new(&self.lock_path)
    }
}

fn differing_namespaces<'a>(old: &'a Lock, new: &'a Lock) -> BTreeSet<&'a String> {
    let names = old.namespaces.keys().chain(new.namespaces.keys());
    names.filter(|name| old.namespaces.get(*name) != new.namespaces.get(*name)).collect()
}

/// Whether the pins have moved away from what the running server lists. Then a newer version of
/// the server has been approved, and the one that is running must be restarted.
fn is_outdated(namespace: &Namespace, listing: &Listing, old: Option<&Pins>, new: &Pins) -> bool {
    let mut removed = old.into_iter().flat_map(Pins::keys).filter(|item| !new.contains_key(*item));
    if removed.any(|item| listing.items.contains_key(item)) {
        return true;
    }
    let mut changed =
        new.iter().filter(|(item, pin)| old.and_then(|pins| pins.get(*item)) != Some(*pin));
    changed.any(|(item, pin)| match listing.items.get(item) {
        Some(live) => pin.matching(namespace, live).is_none(),
        None => !pin.is_run_time,
    })
}

/// Keeps what `listing` has that is not approved, for `lock diff` to show. Serving does not depend
/// on that, so a failure is only logged. `earlier` is the last listing on the same connection.
pub(super) fn note_sightings(
    config: &Config,
    catalog: &Catalog,
    name: &str,
    listing: &Listing,
    earlier: Option<&CheckedListing>,
) {
    let Some(namespace) = config.namespace(name) else { return };
    let changes = Vec::from_iter(catalog.changes().iter().filter(|own| own.namespace == name));
    let earlier = earlier.map(|earlier| [&*earlier.first, &*earlier.listing]);
    if let Err(error) = Sightings::of(config, namespace).note_served(&changes, listing, earlier) {
        tracing::warn!(namespace = name, "`lock diff` may miss what it adds at run time: {error}");
    }
}

/// Notes which namespaces `lock` has pins for. The pins hold even if that fails, so it is only
/// logged.
pub fn remember_pins(config: &Config, lock: &Lock) {
    if let Err(error) = PinMemory::of(config).remember(lock) {
        tracing::error!("a loss of gateway.lock would go unnoticed: {error}");
    }
}
