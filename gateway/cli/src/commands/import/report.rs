//! What `import` did, and what will become of calls.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use toolgate_catalog::{Catalog, LockFile, pin_first};
use toolgate_config::{Config, LOCAL_PRINCIPAL};
use toolgate_policy::Action;
use toolgate_wire::text::printable;

use super::Source;
use crate::args::Format;
use crate::checkout::real_path;
use crate::error::Error;
use crate::output::{counted, section, shell_word, table};
use crate::survey::survey;

#[derive(Serialize, Default)]
pub struct Imported {
    pub name: String,
    /// What the client called it.
    pub server: String,
    secrets: usize,
    notes: Vec<String>,
    /// `None` if it was not listed.
    tools: Option<usize>,
    ask: Vec<String>,
    deny: Vec<String>,
    problem: Option<String>,
}

impl Imported {
    pub fn new(name: String, server: &str, secrets: usize, notes: Vec<String>) -> Self {
        Self { name, server: server.into(), secrets, notes, ..Self::default() }
    }
}

pub struct Report {
    pub source: Source,
    pub trust: String,
    pub imported: Vec<Imported>,
    pub skipped: Vec<(String, String)>,
}

impl Report {
    pub fn look_at_tools(&mut self, config: &Config) -> Result<(), Error> {
        let (mut lock, mut listings, mut problems) =
            (LockFile::new(&config.gateway.lock).read()?, HashMap::new(), HashMap::new());
        for (namespace, listing) in
            survey(config, |namespace| self.imported.iter().any(|new| new.name == namespace.name))?
        {
            match listing {
                Ok(listing) => drop(listings.insert(namespace.name.clone(), Arc::new(listing))),
                Err(cause) => drop(problems.insert(&namespace.name, cause)),
            }
        }
        let listed = config
            .namespaces
            .iter()
            .filter_map(|namespace| Some((&**namespace, &**listings.get(&namespace.name)?)));
        pin_first(config, &mut lock, &Vec::from_iter(listed), &[]);
        let (catalog, principal) = (
            Catalog::build(config, &lock, &listings, &Catalog::default()),
            config.gateway.principals.named(LOCAL_PRINCIPAL),
        );
        for new in &mut self.imported {
            let index = config.index_of(&new.name);
            let tools = catalog.listed().iter().filter(|tool| Some(tool.namespace) == index);
            let with = |action| {
                let decided = tools.clone().filter(|tool| {
                    principal.is_some_and(|principal| {
                        tool.policy.standing_decision(principal).action == action
                    })
                });
                decided.map(|tool| tool.bare_name.clone()).collect()
            };
            (new.ask, new.deny, new.problem) =
                (with(Action::Ask), with(Action::Deny), problems.remove(&new.name));
            new.tools = new.problem.is_none().then(|| tools.count());
            let withheld = catalog.withheld().iter().filter(|item| Some(item.namespace) == index);
            new.notes
                .extend(withheld.map(|item| format!("{} is withheld: {}", item.name, item.reason)));
        }
        Ok(())
    }

    pub fn print(&self, out: &mut impl Write, config: &Config, format: Format) -> io::Result<()> {
        let Self { source: Source { file, others, created, .. }, trust, imported, skipped } = self;
        if format.json {
            let skipped = Vec::from_iter(
                skipped.iter().map(|(name, reason)| json!({ "name": name, "reason": reason })),
            );
            return writeln!(
                out,
                "{}",
                json!({ "file": file.path.to_string_lossy(), "imported": imported, "skipped": skipped })
            );
        }
        if !created.is_empty() {
            writeln!(out, "Wrote {}.", created.join(" and "))?;
        }
        let from = file.path.to_string_lossy();
        writeln!(
            out,
            "Imported {} from {} into namespaces/, as `{trust}`.",
            counted(imported.len(), "server"),
            printable(&from)
        )?;
        let row = |new: &Imported| {
            let number =
                |number: usize| if new.tools.is_some() { number.to_string() } else { "?".into() };
            let tools = new.tools.unwrap_or_default();
            [
                new.name.clone(),
                number(tools),
                number(tools - new.ask.len() - new.deny.len()),
                number(new.ask.len()),
                number(new.deny.len()),
            ]
        };
        if !imported.is_empty() {
            writeln!(out)?;
            table(
                out,
                ["NAMESPACE", "TOOLS", "PASS", "ASK", "DENY"],
                &Vec::from_iter(imported.iter().map(row)),
            )?;
        }
        let asking = imported.iter().filter(|new| !new.ask.is_empty());
        section(
            out,
            "These will ask for approval",
            asking.map(|new| format!("{}: {}", new.name, new.ask.join(", "))),
        )?;
        section(
            out,
            "Not listed; `toolgate doctor` says more",
            imported
                .iter()
                .filter_map(|new| Some(format!("{}: {}", new.name, new.problem.as_ref()?))),
        )?;
        section(out, "Skipped", skipped.iter().map(|(name, why)| format!("{name}: {why}")))?;
        let (secrets, state) =
            (imported.iter().map(|new| new.secrets).sum(), &config.gateway.state);
        let folder = state.strip_prefix(&config.gateway.folder).unwrap_or(state).join("secrets");
        let moved = (secrets > 0).then(|| {
            format!(
                "{} went to {}, which git ignores",
                counted(secrets, "credential"),
                folder.display()
            )
        });
        let notes = imported
            .iter()
            .flat_map(|new| new.notes.iter().map(|note| format!("{}: {note}", new.name)));
        section(
            out,
            "Notes",
            moved
                .into_iter()
                .chain(notes)
                .chain(others.iter().map(|other| format!("{} has servers too", other.display()))),
        )?;
        self.print_next_steps(out, config)
    }

    fn print_next_steps(&self, out: &mut impl Write, config: &Config) -> io::Result<()> {
        let file = &self.source.file;
        let from = file.path.to_string_lossy();
        let is_here = std::env::current_dir()
            .is_ok_and(|here| here.join("gateway.toml") == config.gateway.file);
        let own = if is_here {
            String::new()
        } else {
            format!(" -c {}", shell_word(&config.gateway.file.to_string_lossy()))
        };
        let app = file.place.app;
        let usual = app.and_then(|app| {
            app.project_file().map(PathBuf::from).or(app.user_files().into_iter().next())
        });
        let is_usual = usual.is_some_and(|usual| real_path(&usual) == real_path(&file.path));
        let (client, target) = (
            app.map_or("CLIENT".into(), |app| app.name()),
            if is_usual { String::new() } else { format!(" --file {}", shell_word(&from)) },
        );
        section(
            out,
            "Next",
            [
                format!("toolgate connect {client} --write --replace{target}{own}"),
                format!("toolgate console{own}"),
            ]
            .into_iter(),
        )
    }
}
