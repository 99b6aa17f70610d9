//! Takes new listings into a snapshot.
//!
//! Building a snapshot costs as much as the whole catalog is large, and so does writing the lock. To
//! do that for each listing would make a start quadratic in the number of namespaces. So the listings
//! that come while one snapshot is built go into the next together, and building takes no more than
//! a third of the time.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use toolgate_adapter::UpstreamError;
use toolgate_catalog::lint_namespace;
use toolgate_wire::text::printable;

use super::pins::note_sightings;
use super::{CheckedListing, Inputs, Registry};
use crate::upstream::Upstream;

/// How many times as long as a build has taken the next one waits.
const PAUSE_FACTOR: u32 = 2;

/// A listing that waits to be published.
pub struct Publication {
    upstream: Arc<Upstream>,
    checked: Arc<CheckedListing>,
    /// The last listing on the same connection.
    earlier: Option<Arc<CheckedListing>>,
    done: oneshot::Sender<()>,
}

impl Registry {
    /// Returns once the snapshot reflects `checked`.
    pub(super) async fn publish(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        checked: &Arc<CheckedListing>,
        earlier: Option<Arc<CheckedListing>>,
    ) -> Result<(), UpstreamError> {
        let (done, published) = oneshot::channel();
        let upstream = Arc::clone(upstream);
        let publication = Publication { upstream, checked: Arc::clone(checked), earlier, done };
        {
            let mut unpublished = self.unpublished.lock();
            if unpublished.is_none() {
                tokio::spawn(Arc::clone(self).keep_publishing());
            }
            unpublished.get_or_insert_default().push(publication);
        }
        published.await.map_err(|_| UpstreamError::unavailable("its tools could not be taken up"))
    }

    async fn keep_publishing(self: Arc<Self>) {
        while let Some(batch) = self.next_publications() {
            let began = Instant::now();
            let registry = Arc::clone(&self);
            // If the thread is lost, the supervisors see their channels close.
            let _ = spawn_blocking(move || {
                registry.publish_all(&batch);
                for publication in batch {
                    let _ = publication.done.send(());
                }
            })
            .await;
            sleep(began.elapsed() * PAUSE_FACTOR).await;
        }
    }

    /// `None` if there are none, after which the next one starts a new task.
    fn next_publications(&self) -> Option<Vec<Publication>> {
        let mut unpublished = self.unpublished.lock();
        let batch = unpublished.take().filter(|batch| !batch.is_empty())?;
        *unpublished = Some(Vec::new());
        Some(batch)
    }

    fn publish_all(&self, batch: &[Publication]) {
        let inputs = &mut *self.inputs.lock();
        inputs.in_use.retain(|other| other.strong_count() > 0);
        inputs.in_use.extend(batch.iter().map(|new| Arc::downgrade(&new.checked)));
        let mut changed = Vec::new();
        let mut first_seen = Vec::new();
        for publication in batch {
            if !is_current(inputs, &publication.upstream) {
                continue;
            }
            let name = &publication.upstream.namespace.name;
            let listing = &publication.checked.listing;
            let previous = inputs.listings.insert(name.clone(), Arc::clone(listing));
            if previous.as_ref() == Some(listing) {
                continue;
            }
            publication.log_warnings();
            changed.push(publication);
            if let (None, Some(settings)) = (previous, inputs.config.namespace(name)) {
                let tools = Vec::from_iter(listing.tool_names());
                for problem in lint_namespace(settings, &tools, true) {
                    tracing::warn!("{problem}");
                }
                first_seen.push((Arc::clone(settings), listing));
            }
        }
        if changed.is_empty() {
            let scanner = inputs.scanner();
            batch.iter().for_each(|new| new.checked.check(&inputs.config, &scanner));
            return;
        }

        let first_seen = first_seen.iter().map(|(settings, listing)| (&**settings, &***listing));
        self.pin_those_new(inputs, first_seen.collect());
        for Publication { upstream, checked, .. } in &changed {
            self.unmask_pins(inputs, &upstream.namespace.name, &checked.listing);
        }
        let catalog = self.build_catalog(inputs);
        // Whoever hears of a withheld tool must be able to review it at once.
        for Publication { upstream, checked, earlier, .. } in changed {
            let name = &upstream.namespace.name;
            note_sightings(&inputs.config, &catalog, name, &checked.listing, earlier.as_deref());
        }
        self.swap_in(inputs, catalog);
    }
}

/// An upstream that has been replaced is only finishing its calls, and an instance speaks only for
/// its owner.
fn is_current(inputs: &Inputs, upstream: &Upstream) -> bool {
    let index = inputs.config.index_of(&upstream.namespace.name);
    let current = index.and_then(|index| inputs.upstreams.get(index));
    current.is_some_and(|current| std::ptr::eq(&**current, upstream))
}

impl Publication {
    fn log_warnings(&self) {
        let namespace = &self.upstream.namespace.name;
        let listing = &self.checked.listing;
        if let Some(why) = &listing.prompts_unlisted {
            tracing::warn!(namespace, "its prompts cannot be listed: {}", printable(why));
        }
        for warning in &listing.warnings {
            tracing::warn!(namespace, "{}", printable(warning));
        }
    }
}
