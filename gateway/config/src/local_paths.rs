//! Servers write the folders that they were given into their descriptions. Pins hold a placeholder
//! for each, so that the lock tells nothing about one machine and holds on the next.

use std::cmp::Reverse;
use std::path::{Component, Path, PathBuf};

use toolgate_wire::json;

use crate::{Endpoint, Source};

const OPENING: &str = "${toolgate:";

/// Each path with its placeholder, the longest path first.
#[derive(Debug, Default)]
pub struct LocalPaths(Vec<(String, String)>);

impl LocalPaths {
    /// Blocks.
    pub(crate) fn of(source: &Source, folder: &Path) -> Self {
        let Source::Mcp(mcp) = source else { return Self::default() };
        let Endpoint::Stdio(program) = &mcp.endpoint else { return Self::default() };
        let value = |arg: &str| {
            PathBuf::from(
                arg.split_once('=')
                    .filter(|_| arg.starts_with('-'))
                    .map_or(arg, |(_, value)| value),
            )
        };
        let args = program
            .args
            .iter()
            .enumerate()
            .map(|(index, arg)| (format!("arg{}", index + 1), value(arg)));
        let env = program.env.iter().map(|(name, value)| (format!("env.{name}"), value.into()));
        let folders = [
            ("folder", Some(folder.to_owned())),
            ("cwd", Some(program.cwd.clone())),
            ("home", std::env::home_dir()),
        ];
        let folders = folders.into_iter().filter_map(|(name, path)| Some((name.to_owned(), path?)));

        let mut paths = Vec::new();
        for (name, path) in args.chain(env).chain(folders).filter(|(_, path)| path.is_absolute()) {
            // `/tmp` or `/root` is more likely an example than a fact about this machine.
            let is_specific = |path: &PathBuf| {
                path.components().filter(|part| matches!(part, Component::Normal(_))).count() > 1
            };
            let spellings = [path.canonicalize().ok(), Some(path.components().collect())]
                .into_iter()
                .flatten()
                .filter(is_specific);
            paths.extend(
                spellings.map(|path| {
                    (path.to_string_lossy().into_owned(), format!("{OPENING}{name}}}"))
                }),
            );
        }
        paths.sort_by_key(|(path, _)| Reverse(path.len()));
        Self(paths)
    }

    pub fn to_placeholders(&self, json: String) -> String {
        in_strings(json, |text| {
            self.0
                .iter()
                .fold(text, |text, (path, placeholder)| replace_whole(text, path, placeholder))
        })
    }

    pub fn restore(&self, json: String) -> String {
        if !json.contains(OPENING) {
            return json;
        }
        in_strings(json, |text| {
            self.0.iter().fold(text, |text, (path, placeholder)| text.replace(placeholder, path))
        })
    }
}

fn in_strings(json: String, edit: impl Fn(String) -> String) -> String {
    let edited = json::replace_strings(&json, |token| {
        let text = json::as_str(token)?;
        Some(edit(text.to_string())).filter(|new| *new != text).map(|new| json::quote(&new))
    });
    edited.unwrap_or(json)
}

/// `/home/ann` is no part of `/home/anna`, or of `/backup/home/ann`.
fn replace_whole(text: String, path: &str, placeholder: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let (mut replaced, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once(path) {
        replaced.push_str(before);
        let is_part = replaced.ends_with(is_in_name) || after.starts_with(is_in_name);
        replaced.push_str(if is_part { path } else { placeholder });
        rest = after;
    }
    if replaced.is_empty() { text } else { replaced + rest }
}
