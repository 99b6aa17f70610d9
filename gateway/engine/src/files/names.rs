//! Finds the strings in a call's arguments that may name files.
//!
//! A wrong guess costs one look at a path, and a missed one costs the undo, so this errs towards
//! finding too much. Only folders are treated with care, as keeping one means copying all of it.

use std::path::PathBuf;

use heck::ToSnakeCase;
use serde_json::Value;
use url::Url;

/// One more than an entry lists, so that it is known when some are left out.
const MAX_NAMES: usize = 1001;
const MAX_FOLDERS: usize = 4;
const MAX_PATH_BYTES: usize = 4096;
const MAX_EXTENSION_BYTES: usize = 10;

/// A key with one of these words has a path.
const PATH_WORDS: [&str; 16] = [
    "dir",
    "directories",
    "directory",
    "dirname",
    "dirpath",
    "dirs",
    "file",
    "filename",
    "filenames",
    "filepath",
    "files",
    "folder",
    "folders",
    "path",
    "pathname",
    "paths",
];
/// So has a key with one of these, if the tool is about files.
const END_WORDS: [&str; 14] = [
    "dest",
    "destination",
    "dst",
    "from",
    "name",
    "new",
    "old",
    "out",
    "output",
    "source",
    "sources",
    "src",
    "target",
    "to",
];
/// A key that ends in one of these has a text, which may well mention a file.
const TEXT_WORDS: [&str; 13] = [
    "body",
    "code",
    "command",
    "content",
    "contents",
    "data",
    "description",
    "message",
    "pattern",
    "query",
    "str",
    "string",
    "text",
];
/// A key with one of these may have the folder that the other paths start from.
const FOLDER_WORDS: [&str; 9] =
    ["cwd", "dir", "directory", "folder", "project", "repo", "root", "workdir", "workspace"];
/// A tool with one of these in its name can take a whole folder away.
const REMOVING_VERBS: [&str; 10] =
    ["del", "delete", "erase", "move", "mv", "remove", "rename", "rm", "rmdir", "trash"];
const FILE_VERBS: [&str; 6] = ["copy", "cp", "mkdir", "save", "touch", "write"];

#[derive(Debug, Default)]
pub struct Names {
    /// Each is absolute or relative, or begins with `~`.
    pub paths: Vec<PathBuf>,
    /// Those among them that their keys call paths. The others only look like paths.
    pub sure: Vec<PathBuf>,
    /// Those among them that the others may be relative to.
    pub folders: Vec<PathBuf>,
    /// The tool may remove or move a folder with all that is in it.
    pub is_recursive: bool,
}

/// `tool` is the name that the tool's server has for it. The arguments have been validated, which
/// bounds their depth.
pub fn find(tool: &str, arguments: &Value) -> Names {
    let tool = tool.to_snake_case();
    let is_recursive = has_word(&tool, &REMOVING_VERBS);
    let mut search = Search {
        is_about_files: is_recursive
            || has_word(&tool, &PATH_WORDS)
            || has_word(&tool, &FILE_VERBS),
        names: Names { is_recursive, ..Names::default() },
    };
    search.value("", arguments);
    // Git's tools name the files that they stage or compare, and do not change them.
    if has_word(&tool, &["git"]) {
        search.names.sure.clear();
    }
    search.names
}

/// The path that `text` stands for, which may be a `file:` URI. `None` for any other URI.
pub fn path_in(text: &str) -> Option<PathBuf> {
    if text.is_empty() || text.len() > MAX_PATH_BYTES || text.contains(['\0', '\n']) {
        return None;
    }
    if text.starts_with("file:/") {
        return Url::parse(text).ok()?.to_file_path().ok();
    }
    (!text.contains("://")).then(|| text.into())
}

struct Search {
    is_about_files: bool,
    names: Names,
}

impl Search {
    /// `key` is the nearest key above `value`, in snake case.
    fn value(&mut self, key: &str, value: &Value) {
        match value {
            Value::String(text) => self.string(key, text),
            Value::Array(items) => items.iter().for_each(|item| self.value(key, item)),
            Value::Object(members) => {
                for (name, member) in members {
                    // Some tools take a map from paths to contents.
                    if key == "files" || (name.contains(['.', '/']) && looks_like_path(name)) {
                        self.string("path", name);
                    }
                    self.value(&name.to_snake_case(), member);
                }
            }
            _ => {}
        }
    }

    fn string(&mut self, key: &str, text: &str) {
        let is_text = key.rsplit('_').next().is_some_and(|word| TEXT_WORDS.contains(&word));
        let is_folder = has_word(key, &FOLDER_WORDS);
        let is_sure =
            has_word(key, &PATH_WORDS) || (self.is_about_files && has_word(key, &END_WORDS));
        let is_path = is_sure || looks_like_path(text);
        if is_text || !is_path || self.names.paths.len() == MAX_NAMES {
            return;
        }
        let Some(path) = path_in(text) else { return };
        if is_folder && self.names.folders.len() < MAX_FOLDERS {
            self.names.folders.push(path.clone());
        }
        if is_sure {
            self.names.sure.push(path.clone());
        }
        self.names.paths.push(path);
    }
}

fn has_word(snake_case: &str, words: &[&str]) -> bool {
    snake_case.split('_').any(|word| words.contains(&word))
}

/// Whether `text` is a path under whatever key: `/tmp/a`, `./a` or `notes.md`.
fn looks_like_path(text: &str) -> bool {
    if ["/", "./", "../", "~/", "file:/"].iter().any(|start| text.starts_with(start)) {
        return true;
    }
    let is_extension = |ending: &str| {
        ending.len() <= MAX_EXTENSION_BYTES
            && ending.starts_with(|c: char| c.is_ascii_alphabetic())
            && ending.chars().all(|c| c.is_ascii_alphanumeric())
    };
    text.rsplit_once('.').is_some_and(|(_, ending)| is_extension(ending))
        && !text.contains(|c: char| c.is_whitespace() || c == '@')
}
