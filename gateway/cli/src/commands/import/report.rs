//! What `import` did, and what will become of calls.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use toolgate_catalog::{Catalog, LockFile, pin_first};
use toolgate_config::{Config, LOCAL_PRINCIPAL};
use toolgate_policy::{Action, Trust};
use toolgate_wire::text::printable;

use super::ImportSource;
use crate::args::FormatArgs;
use crate::checkout::real_path;
use crate::error::Error;
use crate::output::{counted, section, shell_word, table};
use crate::survey::survey;

const BASELINE: &str = "policies/baseline.toml refuses a call that names a credential file, such \
    as .env, and takes keys and tokens out of results";
const GUARD: &str = "the guard asks before a deletion, and before a call that an instruction \
    planted in a page, a file or a message may have prompted";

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

    fn row(&self) -> [String; 5] {
        let name = self.name.clone();
        let Some(tools) = self.tools else {
            return [name, "?".into(), "?".into(), "?".into(), "?".into()];
        };
        let ask = self.ask.len();
        let deny = self.deny.len();
        let pass = tools - ask - deny;
        [name, tools.to_string(), pass.to_string(), ask.to_string(), deny.to_string()]
    }
}

pub struct ImportReport {
    pub source: ImportSource,
    pub trust: String,
    pub imported: Vec<Imported>,
    pub skipped: Vec<(String, String)>,
}

impl ImportReport {
    pub fn look_at_tools(&mut self, config: &Config) -> Result<(), Error> {
        let mut lock = LockFile::new(&config.gateway.lock).read()?;
        let mut listings = HashMap::new();
        let mut problems = HashMap::new();
        let is_new = |name: &str| self.imported.iter().any(|new| new.name == name);
        for (namespace, listing) in survey(config, |namespace| is_new(&namespace.name))? {
            match listing {
                Ok(listing) => drop(listings.insert(namespace.name.clone(), Arc::new(listing))),
                Err(cause) => drop(problems.insert(&namespace.name, cause)),
            }
        }
        let listed = config
            .namespaces
            .iter()
            .filter_map(|namespace| Some((&**namespace, &**listings.get(&namespace.name)?)));
        // These pins are never saved. They only show what serving would make of the tools.
        pin_first(config, &mut lock, &Vec::from_iter(listed), &[]);
        let catalog = Catalog::build(config, &lock, &listings, &Catalog::default());
        let principal = config.gateway.principals.named(LOCAL_PRINCIPAL);
        for new in &mut self.imported {
            let index = config.index_of(&new.name);
            let tools = catalog.listed().iter().filter(|tool| Some(tool.namespace) == index);
            let tools_with = |action| {
                let decided = tools.clone().filter(|tool| {
                    principal.is_some_and(|principal| {
                        tool.policy.usual_action(principal) == Some(action)
                    })
                });
                decided.map(|tool| tool.bare_name.clone()).collect()
            };
            new.ask = tools_with(Action::Ask);
            new.deny = tools_with(Action::Deny);
            new.problem = problems.remove(&new.name);
            new.tools = new.problem.is_none().then(|| tools.count());
            let withheld = catalog.withheld().iter().filter(|item| Some(item.namespace) == index);
            new.notes
                .extend(withheld.map(|item| format!("{} is withheld: {}", item.name, item.reason)));
        }
        Ok(())
    }

    pub fn print(
        &self,
        out: &mut impl Write,
        config: &Config,
        format: FormatArgs,
    ) -> io::Result<()> {
        if format.json {
            return writeln!(out, "{}", self.to_json());
        }
        let Self { source, trust, imported, skipped } = self;
        if !source.created.is_empty() {
            writeln!(out, "Wrote {}.", source.created.join(" and "))?;
        }
        writeln!(
            out,
            "Imported {} from {} into namespaces/, as `{trust}`.",
            counted(imported.len(), "server"),
            printable(&source.file.path.to_string_lossy())
        )?;
        if !imported.is_empty() {
            writeln!(out)?;
            let rows = Vec::from_iter(imported.iter().map(Imported::row));
            table(out, ["NAMESPACE", "TOOLS", "PASS", "ASK", "DENY"], &rows)?;
        }
        let asking = imported.iter().filter(|new| !new.ask.is_empty());
        let asking = asking.map(|new| format!("{}: {}", new.name, new.ask.join(", ")));
        section(out, "These will ask for approval", asking)?;
        let not_listed = imported
            .iter()
            .filter_map(|new| Some(format!("{}: {}", new.name, new.problem.as_ref()?)));
        section(out, "Not listed; `toolgate doctor` says more", not_listed)?;
        section(out, "Skipped", skipped.iter().map(|(name, why)| format!("{name}: {why}")))?;
        section(out, "Notes", self.notes(config).into_iter())?;
        self.print_next_steps(out, config)
    }

    fn to_json(&self) -> Value {
        let skipped =
            self.skipped.iter().map(|(name, reason)| json!({ "name": name, "reason": reason }));
        json!({
            "file": self.source.file.path.to_string_lossy(),
            "imported": self.imported,
            "skipped": Vec::from_iter(skipped),
        })
    }

    fn notes(&self, config: &Config) -> Vec<String> {
        let mut notes = Vec::new();
        let secrets: usize = self.imported.iter().map(|new| new.secrets).sum();
        if secrets > 0 {
            let state = &config.gateway.state;
            let folder =
                state.strip_prefix(&config.gateway.folder).unwrap_or(state).join("secrets");
            let secrets = counted(secrets, "credential");
            notes.push(format!("{secrets} went to {}, which git ignores", folder.display()));
        }
        if self.source.created.iter().any(|file| file.ends_with("baseline.toml")) {
            notes.push(BASELINE.to_owned());
        }
        let is_guarded = |new: &Imported| {
            config.namespace(&new.name).is_some_and(|namespace| namespace.trust == Trust::Guarded)
        };
        if self.imported.iter().any(is_guarded) {
            notes.push(GUARD.to_owned());
        }
        for new in &self.imported {
            notes.extend(new.notes.iter().map(|note| format!("{}: {note}", new.name)));
        }
        for other in &self.source.others {
            notes.push(format!("{} has servers too", other.display()));
        }
        notes
    }

    fn print_next_steps(&self, out: &mut impl Write, config: &Config) -> io::Result<()> {
        let file = &self.source.file;
        let from = file.path.to_string_lossy();
        let is_here = std::env::current_dir()
            .is_ok_and(|here| here.join("gateway.toml") == config.gateway.file);
        let config_option = if is_here {
            String::new()
        } else {
            format!(" -c {}", shell_word(&config.gateway.file.to_string_lossy()))
        };
        let app = file.location.app;
        let usual = app.and_then(|app| {
            app.project_file().map(PathBuf::from).or(app.user_files().into_iter().next())
        });
        let is_usual = usual.is_some_and(|usual| real_path(&usual) == real_path(&file.path));
        let client = app.map_or("CLIENT".into(), |app| app.name());
        let file_option =
            if is_usual { String::new() } else { format!(" --file {}", shell_word(&from)) };
        let commands = [
            format!("toolgate connect {client} --write --replace{file_option}{config_option}"),
            format!("toolgate console{config_option}"),
        ];
        section(out, "Next", commands.into_iter())
    }
}
