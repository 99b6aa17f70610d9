//! `ledger events`.

use std::io::{self, Write};

use serde_json::json;
use toolgate_config::Config;
use toolgate_core::Event;
use toolgate_ops::audit::{EntryKind, entry_filter};
use toolgate_store::{EntryPage, EntrySubject, LedgerReader};

use super::args::{EventsArgs, Start};
use super::pages::{Pages, cursor_at};
use crate::error::Error;
use crate::output::{Columns, table};

struct Printer<W> {
    out: W,
    as_json: bool,
    /// Set once the header has been printed.
    columns: Option<Columns>,
}

pub async fn run(out: impl Write, config: &Config, args: EventsArgs) -> Result<(), Error> {
    let EventsArgs { limit, follow, events, filter, format } = args;
    let filter = entry_filter(filter.into(), Some(EntryKind::Event), &events)
        .map_err(|why| Error::Usage(why.to_string()))?;
    let ledger = LedgerReader::open(&config.gateway).await?;
    let mut printer = Printer { out, as_json: format.json, columns: None };
    let mut start = None;
    let mut latest = Vec::new();
    if limit > 0 {
        // Taken first, so that a follower misses nothing. It skips those that it has printed.
        start = cursor_at(ledger.as_ref(), Some(Start::Now)).await?.map(Start::After);
        if let Some(ledger) = &ledger {
            latest = ledger.latest_events(filter.clone(), limit).await?;
        }
        printer.print(&latest)?;
    }
    if limit == 0 || follow {
        let mut pages = Pages::new(config, ledger, start, filter).await?.following(follow);
        while let Some(page) = pages.next().await? {
            let mut events = events_of(page)?;
            events.retain(|event| latest.iter().all(|printed| printed.id != event.id));
            printer.print(&events)?;
        }
    }
    if !format.json && printer.columns.is_none() {
        writeln!(printer.out, "No events match.")?;
    }
    Ok(())
}

fn events_of(page: EntryPage) -> Result<Vec<Event>, Error> {
    let mut events = Vec::new();
    for item in page.entries {
        if let EntrySubject::Event(event) = item.entry.parse()? {
            events.push(event);
        }
    }
    Ok(events)
}

impl<W: Write> Printer<W> {
    fn print(&mut self, events: &[Event]) -> io::Result<()> {
        let time = |event: &Event| humantime::format_rfc3339_seconds(event.at).to_string();
        let row = |event: &Event| [time(event), event.name.clone(), event.detail.to_string()];
        if self.as_json {
            for event in events {
                let Event { id, name, detail, .. } = event;
                let line = json!({ "id": id, "at": time(event), "event": name, "detail": detail });
                writeln!(self.out, "{line}")?;
            }
        } else if let Some(columns) = &mut self.columns {
            events.iter().try_for_each(|event| columns.print(&mut self.out, &row(event)))?;
        } else if !events.is_empty() {
            let rows = Vec::from_iter(events.iter().map(row));
            self.columns = Some(table(&mut self.out, ["AT", "EVENT", "DETAIL"], &rows)?);
        }
        self.out.flush()
    }
}
