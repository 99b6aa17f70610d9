//! What the `lock` commands found or did.

use std::io::{self, Write};

use serde_json::{Value, json};
use toolgate_catalog::{Drift, FieldChange, Listing, Pins, field_changes, listed_name};
use toolgate_config::Namespace;
use toolgate_wire::text::printable;

use crate::args::Format;
use crate::commands::{Outcome, Verdict, conclude};
use crate::output::counted;

pub enum Finding {
    /// With the number of tools.
    Pinned(usize),
    Approved(Drift),
    Dropped,
    Drifted(Drift),
    Unpinned,
    Stale,
    Unreachable(String),
}

impl Finding {
    fn is_problem(&self) -> bool {
        !matches!(self, Self::Pinned(_) | Self::Approved(_) | Self::Dropped)
    }

    /// A word for programs, and a clause for people.
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Pinned(tools) => ("pinned", format!("pinned {}", counted(*tools, "tool"))),
            Self::Approved(drift) => ("approved", format!("approved ({})", drift.kind())),
            Self::Dropped => ("dropped", "its pins are dropped".into()),
            Self::Drifted(drift) => (drift.kind(), drift.to_string()),
            Self::Unpinned => ("unpinned", "it has no pins; run `toolgate lock`".into()),
            Self::Stale => ("stale", "it has pins, but is no longer configured".into()),
            Self::Unreachable(cause) => ("unreachable", format!("cannot be listed: {cause}")),
        }
    }
}

pub struct Report {
    if_empty: &'static str,
    items: Vec<Item>,
}

struct Item {
    /// A namespace's, or a tool's as clients see it.
    name: String,
    finding: Finding,
    changes: Vec<FieldChange>,
}

impl Report {
    pub fn new(if_empty: &'static str) -> Self {
        Self { if_empty, items: Vec::new() }
    }

    pub fn add(&mut self, namespace: &str, finding: Finding) {
        self.items.push(Item { name: namespace.to_owned(), finding, changes: Vec::new() });
    }

    pub fn add_tool(
        &mut self,
        namespace: &Namespace,
        tool: &str,
        finding: Finding,
        pins: &Pins,
        listing: &Listing,
    ) {
        let pinned = pins.get(tool).map(|pin| &pin.definition);
        let changes =
            listing.tools.get(tool).map(|live| field_changes(pinned, live)).unwrap_or_default();
        self.items.push(Item { name: listed_name(&namespace.prefix, tool), finding, changes });
    }

    pub fn print(&self, format: Format) -> Outcome {
        let is_good = !self.items.iter().any(|item| item.finding.is_problem());
        let out = &mut io::stdout().lock();
        let written = if format.json {
            let findings: Vec<_> = self.items.iter().map(Item::to_json).collect();
            writeln!(out, "{}", json!({ "ok": is_good, "findings": findings }))
        } else {
            self.print_text(out)
        };
        conclude(Verdict::good_if(is_good), written)
    }

    fn print_text(&self, out: &mut impl Write) -> io::Result<()> {
        for Item { name, finding, changes } in &self.items {
            writeln!(out, "{name}: {}", printable(&finding.describe().1))?;
            for FieldChange { field, pinned, live } in changes {
                for (sign, value) in [('-', pinned), ('+', live)] {
                    let Some(value) = value else { continue };
                    writeln!(out, "  {sign} {}", printable(&format!("{field}: {value}")))?;
                }
            }
        }
        if self.items.is_empty() {
            writeln!(out, "{}", self.if_empty)?;
        } else if self
            .items
            .iter()
            .any(|item| matches!(item.finding, Finding::Drifted(_) | Finding::Stale))
        {
            writeln!(out, "\nAccept a change with `toolgate lock approve NAME`.")?;
        }
        Ok(())
    }
}

impl Item {
    fn to_json(&self) -> Value {
        let (kind, detail) = self.finding.describe();
        let change =
            |c: &FieldChange| json!({ "field": c.field, "pinned": c.pinned, "live": c.live });
        let changes: Vec<_> = self.changes.iter().map(change).collect();
        json!({ "name": self.name, "kind": kind, "detail": detail, "changes": changes })
    }
}
