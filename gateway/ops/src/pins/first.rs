//! A namespace's first pins. A running gateway makes them too, with the same [`pin_first`].

use toolgate_catalog::{LockFile, PinMemory, changes, lint_namespace, pin_first, pinned_tools};
use toolgate_config::Config;
use toolgate_core::{Event, cpu_heavy};
use toolgate_engine::pinned_event;
use toolgate_store::{ShownUpdate, Store};

use super::{PinError, PinReport, PinStatus, listed, note_shown, scanner};
use crate::Survey;

/// Pins the surveyed namespaces that have no pins. Unlike serving, it does so even when the
/// configuration is `frozen`, since this is how pins get there.
pub async fn pin_new(
    config: &Config,
    store: &Store,
    survey: &Survey<'_>,
) -> Result<PinReport, PinError> {
    let mut report = PinReport::of_unreachable(survey);
    let shown = cpu_heavy(|| pin(config, store, survey, &mut report))?;
    store.update_shown(shown).await?;
    Ok(report)
}

/// Returns the items that were quarantined, which the report shows for review. Blocks.
fn pin(
    config: &Config,
    store: &Store,
    survey: &Survey<'_>,
    report: &mut PinReport,
) -> Result<Vec<ShownUpdate>, PinError> {
    let listings = listed(survey);
    let mut pinned = Vec::new();
    let lock = LockFile::new(&config.gateway.lock)
        .update(|lock| pinned = pin_first(config, lock, &listings, &[]))?;
    PinMemory::of(config).remember(&lock)?;

    let scanner = scanner(config, &lock, &listings);
    let mut updates = Vec::new();
    for (namespace, listing) in listings.iter().filter(|(own, _)| pinned.contains(&own.name)) {
        let Some(pins) = lock.namespaces.get(&namespace.name) else { continue };
        let warnings = scanner.scan_pinned(namespace, listing);
        store.append_event(pinned_event(&namespace.name, pins, &warnings));
        report.add(&namespace.name, PinStatus::Pinned { tools: pinned_tools(pins).count() });
        for (name, finding) in &warnings {
            report.add(name, PinStatus::Warning(finding.to_string()));
        }
        for problem in lint_namespace(namespace, &Vec::from_iter(listing.tool_names()), true) {
            report.add(&namespace.name, PinStatus::Warning(problem.to_string()));
        }
        let mut update = ShownUpdate {
            namespace: namespace.name.clone(),
            shown: Default::default(),
            kept: Vec::new(),
            may_replace: true,
        };
        for change in changes(namespace, Some(listing), &scanner) {
            update.shown.insert(change.item.to_string(), change.version().to_owned());
            store.append_event(Event::now("quarantined", change.summary()));
            report.add_change(change, PinStatus::Quarantined);
        }
        updates.push(update);
    }
    note_shown(config, report)?;
    Ok(updates)
}
