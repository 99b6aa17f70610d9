//! The views of one snapshot. Callers who see the same share one, and so one copy of its lists.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use toolgate_catalog::{Endpoint, View, ViewKey};
use toolgate_policy::Principal;
use toolgate_store::Suspension;

/// Past either of these, what is kept is dropped and made again as it is wanted.
const MAX_CALLERS: usize = 20_000;
const MAX_BYTES: usize = 32 << 20;

/// The JSON arrays of resources and of templates.
pub type ResourceLists = Arc<[String; 2]>;
pub type Viewer = (Arc<Principal>, Endpoint);

#[derive(Default)]
pub struct Views(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The suspensions that `by_caller` was made under.
    suspensions: Arc<[Suspension]>,
    by_caller: HashMap<Viewer, Arc<CallerView>>,
    by_key: HashMap<ViewKey, Arc<View>>,
    resource_lists: HashSet<ResourceLists>,
    bytes: usize,
}

pub struct CallerView {
    pub view: Arc<View>,
    /// Two callers with one view can still differ in the resources that they may read.
    resource_lists: OnceLock<ResourceLists>,
}

impl Views {
    /// `build` runs without the lock, as it takes long in a large catalog.
    pub fn of(
        &self,
        viewer: Viewer,
        suspensions: &Arc<[Suspension]>,
        build: impl FnOnce() -> View,
    ) -> Arc<CallerView> {
        if let Some(known) = self.under(suspensions).by_caller.get(&viewer) {
            return Arc::clone(known);
        }
        let view = build();
        let key = view.key();
        let mut kept = self.under(suspensions);
        if !kept.by_key.contains_key(&key) {
            kept.make_room(view.list_bytes());
        }
        if kept.by_caller.len() >= MAX_CALLERS {
            kept.by_caller.clear();
        }
        let view = Arc::clone(kept.by_key.entry(key).or_insert_with(|| Arc::new(view)));
        let own = Arc::new(CallerView { view, resource_lists: OnceLock::new() });
        kept.by_caller.insert(viewer, Arc::clone(&own));
        own
    }

    pub fn resource_lists(
        &self,
        caller: &CallerView,
        build: impl FnOnce() -> [String; 2],
    ) -> ResourceLists {
        if let Some(known) = caller.resource_lists.get() {
            return Arc::clone(known);
        }
        let lists = Arc::new(build());
        let mut kept = self.0.lock();
        let shared = kept.resource_lists.get(&lists).cloned().unwrap_or_else(|| {
            kept.make_room(lists.iter().map(String::len).sum());
            kept.resource_lists.insert(Arc::clone(&lists));
            lists
        });
        Arc::clone(caller.resource_lists.get_or_init(|| shared))
    }

    fn under(&self, suspensions: &Arc<[Suspension]>) -> parking_lot::MutexGuard<'_, Kept> {
        let mut kept = self.0.lock();
        if kept.suspensions != *suspensions {
            kept.suspensions = Arc::clone(suspensions);
            kept.by_caller.clear();
        }
        kept
    }
}

impl Kept {
    fn make_room(&mut self, bytes: usize) {
        if self.bytes + bytes > MAX_BYTES {
            *self = Self { suspensions: Arc::clone(&self.suspensions), ..Self::default() };
        }
        self.bytes += bytes;
    }
}
