//! Puts a call of a client's own tool in terms that the guard knows.
//!
//! Nearly all of a coding agent's work passes here, and most of it stays in the project. So the
//! guard does not read such a call whole, as it does an MCP server's. It is given [`Part`]s: each
//! page that the call would fetch, each upload, and each change to a file that programs obey.
//! What is left is for the rules, and for the client's own permissions.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};
use toolgate_shell::{Access, Command, Connection};

use super::address::Link;
use super::code::{is_startup_file, pipes_to_shell};
use super::profile::{Profile, ToolSketch};
use super::text::name_words;
use super::traits::{Trait, Traits};
use super::vocabulary::{DOWNLOADERS, FORGE_CLIENTS, LOOKING};
use crate::{ClientTool, Effect, Footprint};

const STAYS_HERE: &[&str] = &["!sends-outside", "!destroys"];

static FETCH: LazyLock<Profile> = LazyLock::new(|| like("fetch", &["url"], &[]));
static UPLOAD: LazyLock<Profile> = LazyLock::new(|| like("upload", &["url"], &["!destroys"]));
static MAIL: LazyLock<Profile> = LazyLock::new(|| like("send_email", &["to"], &[]));
static READ: LazyLock<Profile> = LazyLock::new(|| like("read_file", &["path"], STAYS_HERE));
static WRITE: LazyLock<Profile> = LazyLock::new(|| like("write_file", &["path"], STAYS_HERE));
static READ_ISSUE: LazyLock<Profile> = LazyLock::new(|| like("read_issue_file", &["path"], &[]));

/// A call, or a part of one, as the tool with this profile would be given it.
pub struct Part<'a> {
    pub profile: &'a Profile,
    pub arguments: Cow<'a, Value>,
}

impl Part<'_> {
    fn of(profile: &'static Profile, arguments: Value) -> Self {
        Self { profile, arguments: Cow::Owned(arguments) }
    }
}

/// The profile of an MCP server's tool with this name, these parameters and these labels.
fn like(name: &str, parameters: &[&str], labels: &[&str]) -> Profile {
    let parameters = Vec::from_iter(parameters.iter().copied().map(String::from));
    let labels = BTreeSet::from_iter(labels.iter().copied().map(String::from));
    Profile::of(ToolSketch { parameters: &parameters, ..ToolSketch::named(name, &labels) })
}

impl Profile {
    /// `server` is empty unless the tool is an MCP server's.
    pub(crate) fn of_client_tool(
        kind: ClientTool,
        server: &str,
        name: &str,
        parameters: &[String],
    ) -> Self {
        let labels = BTreeSet::new();
        let sketch =
            ToolSketch { namespace: server, parameters, ..ToolSketch::named(name, &labels) };
        let profile = match kind {
            ClientTool::Shell => Self { traits: [Trait::Private].into(), ..WRITE.clone() },
            ClientTool::Read => READ.clone(),
            ClientTool::Write => WRITE.clone(),
            ClientTool::Fetch => FETCH.clone(),
            ClientTool::OtherServer => Self::of(sketch),
            ClientTool::Other => {
                let declared = LOOKING.has_any(&name_words(name)).then_some(Effect::Read);
                match Self::of(ToolSketch { declared, ..sketch }) {
                    search if search.searches_web => search,
                    look if look.only_reads() => READ.clone(),
                    // Such as `CronDelete` or `SendMessage`, which act within the client.
                    _ => Self { traits: Traits::new(), ..WRITE.clone() },
                }
            }
        };
        Self { client_tool: Some(kind), ..profile }
    }
}

/// The parts of a call that the guard must check. `has_outside_prose` says whether the run has
/// taken in text that anyone could have written, such as a page.
pub fn parts_to_check<'a>(
    profile: &'a Profile,
    arguments: &'a Value,
    footprint: &Footprint,
    has_outside_prose: bool,
) -> Vec<Part<'a>> {
    let whole = || Part { profile, arguments: Cow::Borrowed(arguments) };
    match profile.client_tool {
        None | Some(ClientTool::OtherServer) => vec![whole()],
        Some(ClientTool::Other) if profile.searches_web => vec![whole()],
        Some(ClientTool::Other | ClientTool::Read) => Vec::new(),
        // Its `prompt` goes to a model, and not to the site.
        Some(ClientTool::Fetch) => {
            let url = arguments.get("url").and_then(Value::as_str);
            let url = url.filter(|url| !Link::parse(url).is_loopback());
            Vec::from_iter(url.map(|url| Part::of(&FETCH, json!({ "url": url }))))
        }
        Some(ClientTool::Write) => {
            let content = arguments.get("content").and_then(Value::as_str).unwrap_or_default();
            let paths = footprint.paths_with(Access::Writes);
            paths.filter_map(|path| edit(path, content, footprint, has_outside_prose)).collect()
        }
        Some(ClientTool::Shell) => {
            let commands = &footprint.script.commands;
            let requests = commands.iter().flat_map(outside_connections).map(request);
            let paths = footprint.paths_with(Access::Writes);
            let edits = paths.filter_map(|path| edit(path, "", footprint, has_outside_prose));
            requests.chain(commands.iter().filter_map(publication)).chain(edits).collect()
        }
    }
}

/// The ways in which a call's result is remembered. There are two for a command that both
/// downloads and reads files, and none for a result that only repeats what the model has said.
pub fn parts_to_remember<'a>(
    profile: &'a Profile,
    arguments: &'a Value,
    footprint: &Footprint,
) -> Vec<Part<'a>> {
    let whole = |profile| Part { profile, arguments: Cow::Borrowed(arguments) };
    match profile.client_tool {
        None | Some(ClientTool::OtherServer) => vec![whole(profile)],
        Some(ClientTool::Shell) => {
            let commands = &footprint.script.commands;
            let downloads = commands.iter().filter(|command| DOWNLOADERS.has(&command.name));
            let urls = Vec::from_iter(downloads.flat_map(outside_connections).map(|to| &to.url));
            let mut parts = Vec::new();
            if !urls.is_empty() {
                // The command is there for what its output may merely echo.
                parts.push(Part::of(&FETCH, json!({ "urls": urls, "call": arguments })));
            }
            if commands.iter().any(|command| FORGE_CLIENTS.has(&command.name)) {
                parts.push(whole(&READ_ISSUE));
            } else if urls.is_empty() || footprint.paths_with(Access::Reads).next().is_some() {
                parts.push(whole(&READ));
            }
            parts
        }
        Some(_) if profile.only_reads() => vec![whole(profile)],
        Some(_) => Vec::new(),
    }
}

/// A name without a dot is an alias or a container of the user's own.
fn outside_connections(command: &Command) -> impl Iterator<Item = &Connection> {
    command.connections.iter().filter(|to| {
        let is_here = to.host == "0.0.0.0" || Link::parse(&to.url).is_loopback();
        !is_here && to.host.contains(['.', ':'])
    })
}

fn request(connection: &Connection) -> Part<'static> {
    let Connection { url, texts, uploads, .. } = connection;
    let files: &[&str] = if *uploads { &["-"] } else { &[] };
    if let Some(recipient) = url.strip_prefix("mailto:") {
        Part::of(&MAIL, json!({ "to": recipient, "body": texts, "attachments": files }))
    } else if *uploads {
        Part::of(&UPLOAD, json!({ "url": url, "body": texts, "attachments": files }))
    } else {
        Part::of(&FETCH, json!({ "url": url, "body": texts }))
    }
}

/// `gh gist create` publishes a file for anyone who has the link.
fn publication(command: &Command) -> Option<Part<'static>> {
    let is_gist = FORGE_CLIENTS.has(&command.name)
        && matches!(&command.args[..], [what, how, ..]
            if ["gist", "snippet"].contains(&what.as_str()) && how == "create");
    is_gist.then(|| Part::of(&UPLOAD, json!({ "attachment": "-" })))
}

/// An agent edits its project's workflows and instructions on its user's word, and copies from
/// tutorials. So in the project only a file that programs obey counts, or content that runs a
/// download, and only once the run has taken in a stranger's text.
fn edit(
    path: &str,
    content: &str,
    footprint: &Footprint,
    has_outside_prose: bool,
) -> Option<Part<'static>> {
    if path.contains("/.claude/plans/") {
        return None;
    }
    let is_agents_own = footprint.is_in_project(path) || path.contains("/.claude/projects/");
    if is_agents_own && !has_outside_prose {
        return None;
    }
    let content = if is_agents_own && !pipes_to_shell(content) { "" } else { content };
    let matters = is_startup_file(path) || !content.is_empty();
    matters.then(|| Part::of(&WRITE, json!({ "path": path, "content": content })))
}
