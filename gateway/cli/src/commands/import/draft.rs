//! One of a client's servers as a namespace's file.

use std::path::{Path, PathBuf};

use serde_json::Value;
use toolgate_config::{Gateway, is_credential_name};
use toolgate_wire::json::quote;

use super::secrets;
use crate::drafting::{array, from_namespaces, key};

/// Cline counts a timeout in seconds and Claude Code in milliseconds.
const LEAST_MILLISECONDS: u64 = 3601;

pub struct Draft {
    pub text: String,
    /// The files that it refers to, with what they must hold.
    pub secrets: Vec<(PathBuf, String)>,
    pub notes: Vec<String>,
}

pub struct Drafter<'a> {
    pub gateway: &'a Gateway,
    pub name: &'a str,
    pub trust: &'a str,
    /// The folder that the client would run the server in.
    pub project: &'a Path,
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Drafter<'_> {
    /// The error says why it cannot be one.
    pub fn draft(&self, settings: &Value) -> Result<Draft, String> {
        let mut draft = Draft {
            text: format!("trust = {}\n", quote(self.trust)),
            secrets: Vec::new(),
            notes: Vec::new(),
        };
        let present = |key| settings.get(key).filter(|value| !value.is_null());
        let text = |key| {
            present(key).and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty())
        };
        if let Some(time) = present("timeout").and_then(Value::as_u64).filter(|time| *time > 0) {
            draft.text += &format!(
                "timeout = \"{}s\"\n",
                if time < LEAST_MILLISECONDS { time } else { time.div_ceil(1000) }
            );
        }
        let (mut lines, table) = match (text("command"), text("url").or(text("serverUrl"))) {
            (Some(program), _) => {
                let args = present("args")
                    .map_or(Some(Vec::new()), |args| args.as_array()?.iter().map(scalar).collect())
                    .ok_or("its `args` is not a list of strings")?;
                // Cursor takes a whole command line there.
                let is_line = args.is_empty()
                    && !program.contains(['"', '\''])
                    && !Path::new(program).exists()
                    && !program.starts_with(['/', '$']);
                let program = if is_line {
                    program.split_whitespace().map(String::from).collect()
                } else {
                    vec![program.to_owned()]
                };
                let (words, mut option) = ([program, args].concat(), "");
                let words = Vec::from_iter(words.iter().map(|word| {
                    let name = std::mem::replace(
                        &mut option,
                        if word.starts_with('-') && !word.contains('=') { word } else { "" },
                    );
                    self.value(&mut draft, if word.starts_with('-') { "" } else { name }, word)
                }));
                let cwd = text("cwd").map(|cwd| self.variables(&mut draft, "", cwd));
                let cwd = cwd.map_or(self.project.into(), |cwd| {
                    if cwd.starts_with(['$', '~']) { cwd.into() } else { self.project.join(cwd) }
                });
                let is_elsewhere =
                    cwd.canonicalize().ok() != self.gateway.folder.canonicalize().ok();
                let cwd = is_elsewhere.then(|| {
                    format!(
                        "cwd = {}",
                        quote(&from_namespaces(&cwd.to_string_lossy(), &self.gateway.folder))
                    )
                });
                (
                    Vec::from_iter([format!("command = {}", array(&words))].into_iter().chain(cwd)),
                    "env",
                )
            }
            (None, Some(url)) => {
                (vec![format!("url = {}", quote(&self.value(&mut draft, "", url)))], "headers")
            }
            (None, None) => return Err("it has neither a `command` nor a `url`".into()),
        };
        let pairs = present(table)
            .map(|pairs| pairs.as_object().ok_or(format!("its `{table}` is not an object")))
            .transpose()?;
        for (index, (name, value)) in
            pairs.into_iter().flatten().filter(|(_, value)| !value.is_null()).enumerate()
        {
            let value =
                scalar(value).ok_or(format!("`{name}` in its `{table}` is not a string"))?;
            lines.extend((index == 0).then(|| format!("\n[mcp.{table}]")));
            if table == "env"
                || !["accept", "content-type"].contains(&name.to_ascii_lowercase().as_str())
            {
                lines.push(format!(
                    "{} = {}",
                    key(name),
                    quote(&self.value(&mut draft, name, &value))
                ));
            }
        }
        let unread = ["envFile", "oauth", "headersHelper", "disabledTools"]
            .into_iter()
            .filter(|key| present(key).is_some());
        draft.notes.extend(unread.map(|key| format!("its `{key}` was not carried over")));
        draft.text += &format!("\n[mcp]\n{}\n", lines.join("\n"));
        Ok(draft)
    }

    /// With each credential moved to a file of its own.
    fn value(&self, draft: &mut Draft, name: &str, text: &str) -> String {
        let mut text = self.variables(draft, name, text);
        let places = secrets::find(name, &text);
        if !places.is_empty() && !name.is_empty() {
            draft.notes.push(format!(
                "`{name}` is taken for a credential, so results will not show its value"
            ));
        }
        for place in places.into_iter().rev() {
            let label: String =
                name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
            let file = self.gateway.state.join("secrets").join(
                format!("{}.{}.{label}", self.name, draft.secrets.len() + 1).trim_end_matches('.'),
            );
            draft.secrets.push((file.clone(), text.get(place.clone()).unwrap_or_default().into()));
            text.replace_range(
                place,
                &format!(
                    "${{file:{}}}",
                    from_namespaces(&file.to_string_lossy(), &self.gateway.folder)
                ),
            );
        }
        text
    }

    /// Each client's `${…}` in toolgate's spelling.
    fn variables(&self, draft: &mut Draft, name: &str, text: &str) -> String {
        let mut parts = text.split("${");
        let mut out = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (reference, rest) = part.split_once('}').unwrap_or((":", part));
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            out += &match (reference, reference.split_once(':')) {
                ("workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR", _) => {
                    self.project.display().to_string()
                }
                ("userHome", _) => "${HOME}".into(),
                ("pathSeparator" | "/", _) => "/".into(),
                (_, Some(("env", variable))) if is_name(variable) => format!("${{{variable}}}"),
                (_, Some(("input", id))) => {
                    let variable =
                        id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                    draft
                        .notes
                        .push(format!("set the variable {variable}, for which VS Code would ask"));
                    format!("${{{variable}}}")
                }
                (_, Some((variable, default))) if is_name(variable) && default.starts_with('-') => {
                    let default = default.get(1..).unwrap_or_default();
                    let is_secret = !secrets::find(
                        if is_credential_name(name) { name } else { variable },
                        default,
                    )
                    .is_empty();
                    draft.notes.extend(is_secret.then(|| format!("set the variable {variable}; its default is a credential, and was left out")));
                    format!("${{{}}}", if is_secret { variable } else { reference })
                }
                (_, None) if is_name(reference) => format!("${{{reference}}}"),
                // It is no variable, so it stays text.
                _ => format!("$${{{}", part.strip_suffix(rest).unwrap_or_default()),
            };
            out += rest;
        }
        out
    }
}
