//! Comparing what upstreams offer with their pins.

use toolgate_catalog::{Item, Listing, Lock, changes};
use toolgate_config::{Config, Namespace};
use toolgate_core::cpu_heavy;
use toolgate_store::{ShownUpdate, Store};

use super::{
    PinError, PinReport, PinStatus, Selection, listed, note_shown, scanner, stale, with_sightings,
};
use crate::Survey;

/// The differences that were found, and the record of them that a later approval is held to.
#[derive(Debug)]
pub struct Review {
    pub report: PinReport,
    shown: Vec<ShownUpdate>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reviewer {
    Person,
    /// It never replaces what a person was shown, and lists no changes of an unpinned namespace.
    Unattended,
}

impl Review {
    /// Whether [`remember`](Self::remember) has anything to store. If not, no store need exist.
    pub fn needs_store(&self) -> bool {
        !self.shown.is_empty()
    }

    /// Notes in the store what the report shows. Call it before the report is shown.
    pub async fn remember(&mut self, config: &Config, store: &Store) -> Result<(), PinError> {
        cpu_heavy(|| note_shown(config, &self.report))?;
        Ok(store.update_shown(std::mem::take(&mut self.shown)).await?)
    }
}

/// How the selected definitions differ from their pins, for a person to read. Blocks.
pub fn diff(
    config: &Config,
    lock: &Lock,
    survey: &Survey<'_>,
    selection: &Selection,
) -> Result<Review, PinError> {
    let survey = &with_sightings(config, lock, survey)?;
    let mut review = compare(config, lock, survey, selection, Reviewer::Person);
    if review.report.is_complete() {
        selection.check_known(config, lock, &listed(survey))?;
    }
    if !config.gateway.state.exists() && review.shown.iter().all(|own| own.shown.is_empty()) {
        review.shown.clear();
    }
    Ok(review)
}

/// Whether every upstream matches its pins, for CI, which has no state folder. Blocks.
pub fn check(config: &Config, lock: &Lock, survey: &Survey<'_>) -> Review {
    let mut review = compare(config, lock, survey, &Selection::default(), Reviewer::Unattended);
    let has_state = config.gateway.state.exists();
    review.shown.retain(|update| has_state && !update.shown.is_empty());
    review
}

fn compare(
    config: &Config,
    lock: &Lock,
    survey: &Survey<'_>,
    selection: &Selection,
    reviewer: Reviewer,
) -> Review {
    let mut report = PinReport::of_unreachable(survey);
    let listings = listed(survey);
    let scanner = scanner(config, lock, &listings);
    let mut shown = Vec::new();
    for &(namespace, listing) in &listings {
        report_omissions(&mut report, lock, namespace, listing);
        if !lock.namespaces.contains_key(&namespace.name) {
            report.add(&namespace.name, PinStatus::Unpinned);
            if reviewer == Reviewer::Unattended {
                continue;
            }
        }
        let mut update = ShownUpdate {
            namespace: namespace.name.clone(),
            shown: Default::default(),
            kept: Vec::new(),
            may_replace: reviewer == Reviewer::Person,
        };
        for change in changes(namespace, Some(listing), &scanner) {
            if selection.covers(&change) {
                update.shown.insert(change.item.to_string(), change.version().to_owned());
                report.add_change(change, PinStatus::Drifted);
            } else {
                update.kept.push(change.item.to_string());
            }
        }
        shown.push(update);
    }
    for name in stale(config, lock).filter(|name| selection.has(name)) {
        report.add(name, PinStatus::Stale);
    }
    Review { report, shown }
}

/// Reports what the upstream has and its listing lacks.
fn report_omissions(report: &mut PinReport, lock: &Lock, namespace: &Namespace, listing: &Listing) {
    let pins = lock.namespaces.get(&namespace.name);
    let is_new = |item: &Item| {
        item.is_included(namespace) && pins.is_none_or(|pins| !pins.contains_key(item))
    };
    // Few OpenAPI descriptions convert whole, and one that is as it was must not fail a check.
    let status = if namespace.has_bindings { PinStatus::Warning } else { PinStatus::Unreadable };
    for (item, why) in listing.unreadable.iter().filter(|(item, _)| is_new(item)) {
        report.add(&item.name(namespace), status(why.clone()));
    }
    if let Some(why) = &listing.prompts_unlisted {
        report.add(&format!("{}:prompts", namespace.name), PinStatus::Unreachable(why.clone()));
    }
}
