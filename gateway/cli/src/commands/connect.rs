//! `connect`: the entry that points a client at this deployment.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jsonc_parser::cst::CstInputValue as Json;
use serde_json::json;
use toolgate_config::{Config, LOCAL_PRINCIPAL, RESERVED_PREFIX};

use super::import::{find_secrets, is_imported};
use super::{Outcome, Verdict};
use crate::args::{Caller, Format};
use crate::clients::{App, ClientFile, Entry, is_toolgate};
use crate::error::Error;
use crate::output::section;
use crate::process::with_store;

const KEY_VARIABLE: &str = "TOOLGATE_KEY";

#[derive(Debug, clap::Args)]
pub struct ConnectArgs {
    #[arg(ignore_case = true)]
    client: App,
    /// Point it at `toolgate serve`. Otherwise it starts a gateway of its own, over stdio
    #[arg(long, conflicts_with = "principal")]
    http: bool,
    /// Put the entry into the client's file, after making a backup
    #[arg(long)]
    write: bool,
    /// Also remove the client's own entries for the servers that are namespaces here
    #[arg(long, requires = "write")]
    replace: bool,
    /// The client's file [default: its usual one]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    caller: Caller,
    #[command(flatten)]
    format: Format,
}

fn object<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    Json::Object(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

fn text(text: impl Into<String>) -> Json {
    Json::String(text.into())
}

pub fn connect(config: &Config, args: &ConnectArgs) -> Outcome {
    let (app, out) = (args.client, &mut io::stdout().lock());
    let usual = app.files();
    // Cline's older extensions have a file of their own. The others' second file is for all projects.
    let existing = usual.iter().find(|file| app == App::Cline && file.exists());
    let with_twins = Vec::from_iter(usual.iter().filter(|path| {
        ClientFile::read(path)
            .is_ok_and(|file| file.servers().iter().any(|entry| is_imported(config, &file, entry)))
    }));
    let path = args
        .file
        .as_ref()
        .or(with_twins.first().copied())
        .or(existing)
        .or(usual.first())
        .ok_or_else(|| {
            Error::Usage("there is no home folder; name the client's file with --file".into())
        })?;
    let entry = if args.http { over_http(config, app)? } else { over_stdio(config, args)? };
    let entry = match app {
        App::Cline if usual.get(1) != Some(path) => object([("transport", entry)]),
        _ => entry,
    };
    let file = if args.write && path.exists() {
        ClientFile::read(path)?
    } else {
        ClientFile::parse(path, "{}\n")?
    };
    let (before, key) = (file.text(), if app == App::VsCode { "servers" } else { "mcpServers" });
    let not_edited = |cause: String| Error::NotEdited { file: path.clone(), cause };
    let table =
        file.table(key).ok_or_else(|| not_edited(format!("its `{key}` is not an object")))?;
    match table.get(RESERVED_PREFIX) {
        Some(old) => old.set_value(entry),
        None => drop(table.append(RESERVED_PREFIX, entry)),
    }
    if !args.write {
        write!(out, "{}", file.text())?;
        let _ =
            writeln!(io::stderr(), "That belongs in {}; `--write` puts it there.", path.display());
        return Ok(Verdict::Good);
    }

    let others = file.servers().into_iter().filter(|entry| !is_toolgate(entry));
    let (twins, strangers): (Vec<_>, Vec<_>) =
        others.partition(|entry| is_imported(config, &file, entry));
    let names = |entries: &[Entry]| Vec::from_iter(entries.iter().map(|entry| entry.name.clone()));
    let (imported, strangers) = (names(&twins), names(&strangers));
    twins.into_iter().filter(|_| args.replace).for_each(|entry| entry.place.remove());
    let is_changed = file.text() != before;
    let backup =
        (is_changed && path.exists()).then(|| back_up(config, path, &before)).transpose()?;
    if is_changed {
        save(path, &file.text()).map_err(|error| not_edited(error.to_string()))?;
    }
    if args.format.json {
        let (removed, bypassing) = if args.replace {
            (&imported[..], strangers)
        } else {
            (&[][..], [&imported[..], &strangers].concat())
        };
        let backup = backup.as_ref().map(|file| file.to_string_lossy());
        writeln!(
            out,
            "{}",
            json!({ "file": path.to_string_lossy(), "backup": backup, "removed": removed, "bypassing": bypassing })
        )?;
        return Ok(Verdict::Good);
    }
    match (is_changed, backup) {
        (false, _) => writeln!(out, "{} has the entry already.", path.display())?,
        (true, None) => writeln!(out, "Wrote {}. Restart the client.", path.display())?,
        (true, Some(backup)) => writeln!(
            out,
            "Wrote {}; the earlier one is {}. Restart the client.",
            path.display(),
            backup.display()
        )?,
    }
    let title = if args.replace {
        "Now reached only through the gateway"
    } else {
        "The client still reaches these past the gateway; `--replace` removes their entries"
    };
    section(out, title, imported.into_iter())?;
    section(out, "Not governed, as no namespace is the same server", strangers.into_iter())?;
    let elsewhere = with_twins
        .into_iter()
        .filter(|other| other.canonicalize().ok() != path.canonicalize().ok());
    section(
        out,
        "Imported servers are also in these; give each as `--file`",
        elsewhere.map(|file| file.display().to_string()),
    )?;
    Ok(Verdict::Good)
}

fn over_stdio(config: &Config, args: &ConnectArgs) -> Result<Json, Error> {
    // Clients that start from a desktop do not have the shell's PATH.
    let program = std::env::current_exe().map_err(Error::Process)?;
    let (file, principal) =
        (config.gateway.file.to_string_lossy(), &args.caller.principal(config)?.name);
    let acting = ["--principal", principal].into_iter().filter(|_| principal != LOCAL_PRINCIPAL);
    // Cline takes `--config` for an option of its own.
    let words = ["stdio", "-c", &file].into_iter().chain(acting).map(text).collect();
    let kind = (args.client != App::ClaudeDesktop).then(|| ("type", text("stdio")));
    Ok(object(
        kind.into_iter()
            .chain([("command", text(program.to_string_lossy())), ("args", Json::Array(words))]),
    ))
}

fn over_http(config: &Config, app: App) -> Result<Json, Error> {
    let (network, principals) = (&config.gateway.network, &config.gateway.principals);
    if network.listen.port() == 0 && network.base().is_none() {
        return Err(Error::Usage(
            "`listen` has no fixed port; give it one, or leave out --http".into(),
        ));
    }
    let own = super::serve::on_this_machine(&format!(
        "http{}://{}",
        if network.tls.is_some() { "s" } else { "" },
        network.listen
    ));
    let (kind, key) = match app {
        App::ClaudeCode => ("http", format!("${{{KEY_VARIABLE}}}")),
        App::Cursor | App::VsCode => ("http", format!("${{env:{KEY_VARIABLE}}}")),
        App::Cline => ("streamableHttp", "YOUR_KEY".into()),
        App::ClaudeDesktop => {
            return Err(Error::Usage(
                "Claude Desktop's file takes only stdio servers; leave out --http".into(),
            ));
        }
    };
    let needs_key = !principals.is_open() && principals.provider.is_none();
    if needs_key {
        let place = if app == App::Cline {
            "in place of YOUR_KEY, as Cline expands no variables".into()
        } else {
            format!("in the client's variable {KEY_VARIABLE}")
        };
        let _ = writeln!(io::stderr(), "Put a key from `toolgate keys add` {place}.");
    }
    let headers =
        needs_key.then(|| ("headers", object([("Authorization", text(format!("Bearer {key}")))])));
    Ok(object(
        [("type", text(kind)), ("url", text(format!("{}/mcp", network.base().unwrap_or(&own))))]
            .into_iter()
            .chain(headers),
    ))
}

/// Beside the file, unless that would put a credential where git might take it. No backup is replaced.
fn back_up(config: &Config, path: &Path, text: &str) -> Result<PathBuf, Error> {
    let mut first = path.to_owned();
    if !find_secrets("", text).is_empty() {
        with_store(config, async |_| Ok(()))?;
        first = config.gateway.state.join(path.file_name().unwrap_or_default());
    }
    let numbered = |number| {
        PathBuf::from(format!(
            "{}.bak{}",
            first.display(),
            if number == 1 { String::new() } else { format!(".{number}") }
        ))
    };
    let backup =
        (1..10_000).map(numbered).find(|backup| !backup.exists()).unwrap_or_else(|| numbered(1));
    let copied = File::create_new(&backup).and_then(|_| fs::copy(path, &backup));
    copied.map(|_| backup).map_err(|error| Error::NotEdited {
        file: path.into(),
        cause: format!("no backup can be made: {error}"),
    })
}

/// In one step, through any link, and with the permissions that it had.
fn save(path: &Path, text: &str) -> io::Result<()> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(Path::new("."));
    let Ok(existing) = fs::metadata(&target) else {
        return fs::create_dir_all(folder).and_then(|()| fs::write(&target, text));
    };
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(existing.permissions())?;
    Ok(draft.persist(&target).map(drop)?)
}
