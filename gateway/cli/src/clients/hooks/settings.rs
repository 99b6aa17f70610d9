//! Hooks in a client's JSON settings. An edit keeps the rest of the text as it is.
//!
//! Each client has `hooks`, with a list for each event. Cursor's lists hold handlers. The others'
//! hold groups, each with a `matcher` and its handlers under `hooks`.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Value, json};
use toolgate_config::Config;
use toolgate_hooks::{HookClient, Moment};

use super::change::FileChange;
use super::command::{HookCommand, deployment_of, quote};
use super::places::{is_private, project_of};
use super::{HookSite, Owner, ignore};
use crate::checkout::{are_copied_together, real_path};
use crate::clients::ClientFile;
use crate::clients::document::{parse_json, to_json_input};
use crate::error::Error;

const KEY_ORDER: [&str; 5] = ["matcher", "type", "name", "command", "timeout"];

const DEPLOYMENT_OUTSIDE: &str = "every clone shares it, and the deployment is outside this \
    project; move the deployment into the project, or use `--scope user` or `--no-hooks`";

const CODEX_TRUST: &str = "Codex skips a new or changed hook until you trust it: start Codex and \
    review them with `/hooks`.";

fn events(client: HookClient) -> &'static [(&'static str, Moment)] {
    match client {
        HookClient::ClaudeCode => &[
            ("PreToolUse", Moment::BeforeCall),
            ("PostToolUse", Moment::AfterCall),
            ("PostToolUseFailure", Moment::AfterCall),
            ("PermissionDenied", Moment::AfterCall),
            ("UserPromptSubmit", Moment::Other),
            ("Stop", Moment::Other),
            ("SubagentStop", Moment::Other),
            ("SessionEnd", Moment::SessionEnd),
        ],
        HookClient::Codex => &[
            ("PreToolUse", Moment::BeforeCall),
            ("PostToolUse", Moment::AfterCall),
            ("UserPromptSubmit", Moment::Other),
            ("Stop", Moment::Other),
            ("SubagentStop", Moment::Other),
            ("SessionEnd", Moment::SessionEnd),
        ],
        HookClient::Cursor => &[
            ("preToolUse", Moment::BeforeCall),
            ("postToolUse", Moment::AfterCall),
            ("postToolUseFailure", Moment::AfterCall),
            ("beforeSubmitPrompt", Moment::Other),
            ("stop", Moment::Other),
            ("sessionEnd", Moment::SessionEnd),
        ],
        HookClient::Gemini => &[
            ("BeforeTool", Moment::BeforeCall),
            ("AfterTool", Moment::AfterCall),
            ("BeforeAgent", Moment::Other),
            ("AfterAgent", Moment::Other),
            ("SessionEnd", Moment::SessionEnd),
        ],
        HookClient::Cline => &[],
    }
}

fn handler(command: &HookCommand, moment: Moment, file: &str) -> Value {
    let client = command.client;
    // Status 2 stops a call, and in two clients withholds an output. At any other moment it would
    // block the prompt or keep the agent from stopping, and a mistake in the options gives it too.
    let fails_closed = moment == Moment::BeforeCall
        || (moment == Moment::AfterCall
            && matches!(client, HookClient::Codex | HookClient::Gemini));
    let line = if fails_closed {
        let advice = command.advice(&format!("remove its hooks from {file}"));
        format!("{} || {{ echo {} >&2; exit 2; }}", command.line(), quote(&advice))
    } else {
        format!("{} || exit 1", command.line())
    };
    let seconds = client.timeout(moment).as_secs();
    let timeout = if client == HookClient::Gemini { seconds * 1000 } else { seconds };
    let mut members = vec![("command", json!(line)), ("timeout", json!(timeout))];
    if client != HookClient::Cursor {
        members.push(("type", json!("command")));
    }
    members.extend(match (client, moment) {
        (HookClient::Gemini, _) => Some(("name", json!("toolgate"))),
        (HookClient::Cursor, Moment::BeforeCall) => Some(("failClosed", json!(true))),
        (_, Moment::BeforeCall) => Some(("onFailure", json!("block"))),
        _ => None,
    });
    members.into_iter().collect()
}

/// The change that gives `site` the hooks, and the one that keeps a new file out of git.
pub fn install(
    config: &Config,
    command: &HookCommand,
    site: &HookSite,
    entries: &mut ClientFile,
    notes: &mut Vec<String>,
) -> Result<Vec<FileChange>, Error> {
    let client = command.client;
    let path = site.settings(client).ok_or_else(|| {
        Error::Usage("there is no home folder for the hooks; use `--no-hooks`".into())
    })?;
    let mut change = FileChange::read(&path)?;
    let has_entries = real_path(&path) == real_path(&entries.path);
    if has_entries {
        change.before = Some(entries.text());
    }
    let mut changes = Vec::new();
    let mut command = command.clone();
    let mut shown = path.as_path();
    match site {
        HookSite::Project(project) if !is_private(client, &path) => {
            if !are_copied_together(project, &config.gateway.folder) {
                return Err(change.refusal(DEPLOYMENT_OUTSIDE));
            }
            command = command.portable(config, project);
            shown = path.strip_prefix(project).unwrap_or(shown);
            notes.push(format!(
                "Every clone shares {}. Its hooks run `toolgate` from the client's PATH, and do \
                 nothing for someone who has never had it.",
                shown.display()
            ));
        }
        HookSite::Project(_) if change.before.is_none() => changes.push(ignore::add(&path)?),
        HookSite::Project(_) | HookSite::User => {}
    }

    let settings = Settings::parse(client, &change)?;
    let file = shown.to_string_lossy();
    let wanted =
        events(client).iter().map(|(name, at)| (*name, *at, handler(&command, *at, &file)));
    settings.set(config, wanted.collect()).map_err(|cause| change.refusal(cause))?;
    notes.extend(settings.switch().map(|switch| {
        format!("No hook runs while {} has `{switch}`; remove that.", path.display())
    }));
    if client == HookClient::Codex {
        notes.push(CODEX_TRUST.into());
    }
    let text = settings.root.to_string();
    if has_entries {
        *entries = entries.with_text(&text)?;
    }
    change.after = Some(text);
    changes.push(change);
    Ok(changes)
}

/// The file's text without this deployment's hooks. `None` if it would hold nothing else.
pub fn without_hooks(
    config: &Config,
    client: HookClient,
    change: &FileChange,
) -> Result<Option<String>, Error> {
    let settings = Settings::parse(client, change)?;
    settings.remove(settings.own_handlers(config));
    let text = settings.root.to_string();
    let bare = String::from_iter(text.split_whitespace());
    let is_empty = bare == "{}" || (client == HookClient::Cursor && bare == r#"{"version":1}"#);
    Ok((!is_empty || change.path.is_symlink()).then_some(text))
}

/// The `gateway.toml` of each deployment that has hooks in `file`.
pub fn deployments_in(client: HookClient, file: &Path) -> Result<Vec<PathBuf>, Error> {
    let change = FileChange::read(file)?;
    // A file that is none of toolgate's business need not even be JSON.
    let mark = format!(" hook {} ", <&str>::from(client));
    if !change.before.as_ref().is_some_and(|text| text.contains(&mark)) {
        return Ok(Vec::new());
    }
    let settings = Settings::parse(client, &change)?;
    let mut deployments = Vec::from_iter(settings.handlers().into_iter().map(|it| it.deployment));
    deployments.sort();
    deployments.dedup();
    Ok(deployments)
}

struct Settings<'a> {
    client: HookClient,
    project: &'a Path,
    root: CstRootNode,
    object: CstObject,
}

/// One of toolgate's handlers.
struct Handler {
    event: CstObjectProp,
    /// The element of the event's list: the handler's group, or the handler itself.
    element: CstNode,
    node: CstNode,
    deployment: PathBuf,
}

impl<'a> Settings<'a> {
    fn parse(client: HookClient, change: &'a FileChange) -> Result<Self, Error> {
        let refuse = |cause: &str| change.refusal(format!("{cause}; mend it, and run this again"));
        let root = parse_json(change.before.as_deref().unwrap_or("{}\n"));
        let root = root.map_err(|cause| refuse(&cause))?;
        let object = root.object_value_or_create();
        let object = object.ok_or_else(|| refuse("it must hold a JSON object"))?;
        // A client reads the last of two equal keys, and an edit would go to the first.
        let repeats = |object: &CstObject, key: &str| {
            let names = object.properties().into_iter().filter_map(|it| it.decoded_name());
            names.filter(|name| name == key).count() > 1
        };
        let hooks = object.object_value("hooks");
        let repeated = |hooks| events(client).iter().any(|(event, _)| repeats(hooks, event));
        if repeats(&object, "hooks") || hooks.as_ref().is_some_and(repeated) {
            return Err(refuse("it has `hooks`, or an event in it, twice"));
        }
        Ok(Self { client, project: project_of(&change.path), root, object })
    }

    fn handlers(&self) -> Vec<Handler> {
        let mut handlers = Vec::new();
        for event in self.object.object_value("hooks").iter().flat_map(CstObject::properties) {
            for element in event.array_value().iter().flat_map(|list| list.elements()) {
                for node in handlers_of(&element).unwrap_or_else(|| vec![element.clone()]) {
                    let value = node.to_serde_value().unwrap_or_default();
                    let line = value.get("command").and_then(Value::as_str).unwrap_or_default();
                    if let Some(deployment) = deployment_of(self.client, line, self.project) {
                        let element = element.clone();
                        handlers.push(Handler { event: event.clone(), element, node, deployment });
                    }
                }
            }
        }
        handlers
    }

    fn own_handlers(&self, config: &Config) -> Vec<Handler> {
        let mut handlers = self.handlers();
        handlers.retain(|handler| Owner::of(config, &handler.deployment) != Owner::Another);
        handlers
    }

    /// Leaves a handler in its place if it is as it should be, as Codex trusts one by its place.
    fn set(&self, config: &Config, wanted: Vec<(&str, Moment, Value)>) -> Result<(), String> {
        let is_flat = self.client == HookClient::Cursor;
        if is_flat && self.object.get("version").is_none() {
            self.object.insert(0, "version", to_json_input(&json!(1), &[]));
        }
        let hooks = self.object.object_value_or_create("hooks");
        let hooks = hooks.ok_or("its `hooks` is not an object")?;
        let mut stale = self.own_handlers(config);
        for (event, moment, handler) in wanted {
            let is_current = |own: &Handler| {
                own.event.decoded_name().as_deref() == Some(event)
                    && own.node.to_serde_value().as_ref() == Some(&handler)
            };
            if let Some(position) = stale.iter().position(is_current) {
                stale.remove(position);
                continue;
            }
            let element = match moment {
                _ if is_flat => handler,
                Moment::BeforeCall | Moment::AfterCall => {
                    json!({ "matcher": "*", "hooks": [handler] })
                }
                Moment::SessionEnd | Moment::Other => json!({ "hooks": [handler] }),
            };
            let list = hooks.array_value_or_create(event);
            let list = list.ok_or_else(|| format!("its `hooks.{event}` is not a list"))?;
            list.append(to_json_input(&element, &KEY_ORDER));
        }
        self.remove(stale);
        Ok(())
    }

    /// Also removes each group, event and `hooks` that this leaves empty.
    fn remove(&self, handlers: Vec<Handler>) {
        for Handler { event, element, node, .. } in handlers {
            match handlers_of(&element) {
                Some(group) if group.len() > 1 => node.remove(),
                _ => element.remove(),
            }
            if event.array_value().is_some_and(|list| is_bare(&list.to_string())) {
                event.remove();
            }
        }
        let hooks = self.object.get("hooks");
        let is_empty =
            |hooks: &CstObjectProp| hooks.value().is_some_and(|it| is_bare(&it.to_string()));
        if let Some(hooks) = hooks.filter(is_empty) {
            hooks.remove();
        }
    }

    /// The setting in this file that turns all hooks off, if there is one.
    fn switch(&self) -> Option<&'static str> {
        let value = self.object.to_serde_value()?;
        if value.get("disableAllHooks") == Some(&json!(true)) {
            return Some("disableAllHooks");
        }
        (value.pointer("/hooksConfig/enabled") == Some(&json!(false)))
            .then_some("hooksConfig.enabled: false")
    }
}

/// `None` if `element` is no group.
fn handlers_of(element: &CstNode) -> Option<Vec<CstNode>> {
    Some(element.as_object()?.array_value("hooks")?.elements())
}

/// Whether a list or an object has not even a comment in it.
fn is_bare(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || "[]{}".contains(c))
}
