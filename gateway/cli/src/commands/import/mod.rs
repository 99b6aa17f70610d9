//! `import`: a client's servers become namespaces. It replaces no file, and pins nothing.

mod draft;
mod report;
mod secrets;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use draft::{Draft, Drafter};
use report::{Imported, Report};
use serde_json::Value;
use toolgate_config::{Config, Diagnostic, Purpose, Severity, read_text_up_to};

use super::{Outcome, Verdict, conclude, init};
use crate::args::Format;
use crate::clients::{App, ClientFile, Entry, is_toolgate, namespace_for};
use crate::drafting::write;
use crate::error::Error;
use crate::logging::Logs;
use crate::process::with_store;
pub(super) use secrets::find as find_secrets;

const MAX_SERVERS: usize = 200;

#[derive(Debug, clap::Args)]
pub struct ImportArgs {
    /// A configuration of Claude Code, Claude Desktop, Cline, Cursor or VS Code [default: the first that is found]
    file: Option<PathBuf>,
    #[arg(long, default_value = "reviewed", ignore_case = true, value_parser = ["trusted", "reviewed", "untrusted"])]
    trust: String,
    /// Do not start the servers to see their tools
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    format: Format,
}

/// A file that has servers, and the deployment's files that were made for it.
pub struct Source {
    file: ClientFile,
    app: Option<App>,
    others: Vec<PathBuf>,
    created: Vec<String>,
}

impl ImportArgs {
    /// Begins a deployment only once there is something to put in it.
    pub fn prepare(&self, config: &Path) -> Result<Source, Error> {
        let (known, has_servers) = (App::all_files(), |file: &ClientFile| {
            file.servers().iter().any(|entry| !is_toolgate(entry))
        });
        let mut paths = self
            .file
            .clone()
            .map_or_else(
                || Vec::from_iter(known.iter().map(|(_, path)| path.clone())),
                |file| vec![file],
            )
            .into_iter();
        let mut last = None;
        for path in paths.by_ref() {
            if has_servers(last.insert(ClientFile::read(&path)?)) {
                break;
            }
        }
        let file = last.filter(has_servers).ok_or_else(|| match &self.file {
            Some(file) => Error::Unreadable { file: file.clone(), cause: "it has no servers to import, under `mcpServers` or `servers`".into() },
            None => Error::NotFound("no client's configuration with servers was found here or in your home folder; name the file".into()),
        })?;
        if file.servers().len() > MAX_SERVERS {
            return Err(Error::Unreadable {
                file: file.path,
                cause: format!("it has over {MAX_SERVERS} servers"),
            });
        }
        let app = known
            .iter()
            .find(|(_, path)| path.canonicalize().ok() == file.path.canonicalize().ok())
            .map(|(app, _)| *app);
        let others = paths
            .filter(|path| ClientFile::read(path).is_ok_and(|other| has_servers(&other)))
            .collect();
        Ok(Source { file, app, others, created: init::create(config)? })
    }
}

pub fn import(config: &Config, args: &ImportArgs, source: Source, logs: &Logs) -> Outcome {
    let (project, trust) = (project_of(&source.file.path), args.trust.to_ascii_lowercase());
    let (mut imported, mut skipped, mut is_good) = (Vec::<Imported>::new(), Vec::new(), true);
    for entry in source.file.servers().iter().filter(|entry| !is_toolgate(entry)) {
        let name = namespace_for(&entry.name);
        let outcome = if let Some(twin) =
            config.namespaces.iter().find(|known| known.name.eq_ignore_ascii_case(&name))
        {
            Err((format!("namespaces/{}.toml exists", twin.name), true))
        } else if entry.settings.get("disabled") == Some(&Value::Bool(true)) {
            Err(("it is disabled".into(), true))
        } else if let Some(twin) =
            imported.iter().find(|known| known.name.eq_ignore_ascii_case(&name))
        {
            Err((
                format!("`{}` has taken its name; rename one of them", twin.server),
                twin.server == entry.name,
            ))
        } else {
            adopt(
                config,
                &Drafter {
                    gateway: &config.gateway,
                    name: &name,
                    trust: &trust,
                    project: &project,
                },
                entry,
            )
            .map_err(|why| (why, false))
        };
        match outcome {
            Ok(Draft { secrets, notes, .. }) => {
                imported.push(Imported::new(name, &entry.name, secrets.len(), notes))
            }
            Err((why, is_harmless)) => {
                is_good &= is_harmless;
                skipped.push((entry.name.clone(), why));
            }
        }
    }
    let loaded = toolgate_config::load(&config.gateway.file, Purpose::Run);
    config.secrets.absorb(&loaded.config.secrets);
    let is_new = |problem: &Diagnostic| imported.iter().any(|new| is_about(problem, &new.name));
    logs.report(&Vec::from_iter(loaded.diagnostics.into_iter().filter(is_new)));
    let mut report = Report { source, trust, imported, skipped };
    if !args.offline {
        report.look_at_tools(&loaded.config)?;
    }
    conclude(
        Verdict::good_if(is_good),
        report.print(&mut io::stdout().lock(), &loaded.config, args.format),
    )
}

/// Whether the namespace of this entry's name runs the same command, or has the same URL.
pub(super) fn is_imported(config: &Config, file: &ClientFile, entry: &Entry) -> bool {
    let (name, project) = (namespace_for(&entry.name), project_of(&file.path));
    let server = |text: &str| {
        let document = text.parse::<toml_edit::DocumentMut>().ok()?;
        let table = document.get("mcp")?;
        let words =
            table.get("command").and_then(|command| command.as_array()).into_iter().flatten();
        let all = words.chain(table.get("url").and_then(|url| url.as_value()));
        Some(Vec::from_iter(all.map(|word| word.as_str().map(str::to_owned))))
    };
    let draft = Drafter { gateway: &config.gateway, name: &name, trust: "", project: &project }
        .draft(&entry.settings);
    let written =
        read_text_up_to(&config.gateway.folder.join(format!("namespaces/{name}.toml")), 1);
    draft
        .ok()
        .and_then(|draft| server(&draft.text))
        .is_some_and(|own| written.is_ok_and(|text| server(&text) == Some(own)))
}

fn is_about(problem: &Diagnostic, namespace: &str) -> bool {
    problem.file.as_ref().is_some_and(|file| file.ends_with(format!("namespaces/{namespace}.toml")))
}

/// A project's file lies in it, or in a folder such as `.vscode`. Any other is for wherever its client runs.
fn project_of(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let depth = [
        (".mcp.json", 1),
        (".vscode/mcp.json", 2),
        (".vscode/settings.json", 2),
        (".cursor/mcp.json", 2),
    ]
    .into_iter()
    .find(|(name, _)| file.ends_with(name));
    let folder = depth
        .and_then(|(_, depth)| file.ancestors().nth(depth))
        .filter(|folder| Some(*folder) != std::env::home_dir().as_deref());
    folder.map_or_else(|| std::env::current_dir().unwrap_or_default(), Into::into)
}

fn adopt(config: &Config, drafter: &Drafter<'_>, entry: &Entry) -> Result<Draft, String> {
    if drafter.name.is_empty() {
        return Err("a namespace's name needs an ASCII letter or digit; rename it".into());
    }
    let (draft, folder) =
        (drafter.draft(&entry.settings)?, config.gateway.folder.join("namespaces"));
    let unwritable = |error: io::Error| format!("its files cannot be written: {error}");
    fs::create_dir_all(&folder).map_err(unwritable)?;
    if !draft.secrets.is_empty() {
        // That makes the state folder, for its owner only.
        with_store(config, async |_| Ok(())).map_err(|error| error.to_string())?;
        let secrets = config.gateway.state.join("secrets");
        fs::create_dir_all(&secrets)
            .and_then(|()| fs::write(secrets.join(".gitignore"), "*\n"))
            .map_err(unwritable)?;
        draft
            .secrets
            .iter()
            .try_for_each(|(file, secret)| write(file, secret, true))
            .map_err(unwritable)?;
    }
    let tried =
        toolgate_config::load_with_namespace(&config.gateway.file, drafter.name, &draft.text);
    if let Some(problem) =
        tried.diagnostics.iter().find(|problem| problem.severity == Severity::Error)
    {
        draft.secrets.iter().for_each(|(file, _)| drop(fs::remove_file(file)));
        let help = problem.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        return Err(tried
            .config
            .secrets
            .redact(&format!("{}{help}", problem.message))
            .into_owned());
    }
    write(&folder.join(format!("{}.toml", drafter.name)), &draft.text, false)
        .map(|()| draft)
        .map_err(unwritable)
}
