//! Reads a call's arguments as a change to one file, in the shapes that tools commonly use.

use heck::ToSnakeCase;
use serde_json::{Map, Value};

/// An edit that replaces every occurrence can make a text of any size.
const MAX_RESULT_BYTES: usize = 32 << 20;
/// Each replacement copies the text.
const MAX_COPIED_BYTES: usize = 256 << 20;

const PATH_KEYS: [&str; 7] =
    ["path", "file_path", "filepath", "file", "filename", "relative_path", "target_file"];
const CONTENT_KEYS: [&str; 5] = ["content", "contents", "file_text", "new_content", "text"];
const OLD_KEYS: [&str; 5] = ["old", "old_text", "old_string", "old_str", "search"];
const NEW_KEYS: [&str; 5] = ["new", "new_text", "new_string", "new_str", "replace"];
const ALL_KEYS: [&str; 2] = ["all", "replace_all"];
const PATCH_KEYS: [&str; 2] = ["patch", "diff"];
/// With one of these in the name of the tool or of another argument, the content is not simply
/// the whole new file.
const PARTIAL_WORDS: [&str; 13] = [
    "append", "comment", "encoding", "end", "insert", "line", "lines", "mode", "offset", "patch",
    "position", "prepend", "start",
];

/// A request to change one file.
#[derive(Debug, Clone)]
pub struct FileEdit {
    /// As the caller has written it.
    pub path: String,
    pub change: Change,
    /// The names of the arguments that say more than the path and the change.
    pub other_arguments: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Change {
    /// The whole new file.
    Content(String),
    Append(String),
    /// A text that goes somewhere in the file, by rules that only the tool knows.
    Addition(String),
    Edits(Vec<Edit>),
    /// In whatever dialect.
    Patch(String),
    Deletion,
}

#[derive(Debug, Clone)]
pub enum Edit {
    Replace {
        old: String,
        new: String,
        is_everywhere: bool,
    },
    /// Before the line with this number, which counts from 1.
    Insert {
        line: usize,
        new: String,
    },
}

/// An object's members, from which those that have been understood are taken.
struct Members(Map<String, Value>);

impl Members {
    fn take(&mut self, keys: &[&str], fits: fn(&Value) -> bool) -> Option<Value> {
        let find = |key: &&str| {
            let mut members = self.0.iter();
            members.find(|(name, value)| fits(value) && name.to_snake_case() == *key)
        };
        let name = keys.iter().find_map(find)?.0.clone();
        self.0.remove(&name)
    }

    fn text(&mut self, keys: &[&str]) -> Option<String> {
        match self.take(keys, Value::is_string)? {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    fn is_set(&mut self, keys: &[&str]) -> bool {
        self.take(keys, Value::is_boolean) == Some(Value::Bool(true))
    }

    fn edit(&mut self) -> Option<Edit> {
        let new = self.text(&NEW_KEYS)?;
        if let Some(old) = self.text(&OLD_KEYS) {
            return Some(Edit::Replace { old, new, is_everywhere: self.is_set(&ALL_KEYS) });
        }
        let line = self.take(&["line"], Value::is_u64)?.as_u64()?;
        Some(Edit::Insert { line: line.try_into().ok()?, new })
    }

    fn change(&mut self, tool: &str) -> Option<Change> {
        if let Some(Value::Array(items)) = self.take(&["edits"], Value::is_array) {
            // An edit with a member that is not understood may do something else than it seems to.
            let edit = |item| {
                let Value::Object(members) = item else { return None };
                let mut members = Self(members);
                members.edit().filter(|_| members.0.is_empty())
            };
            return items.into_iter().map(edit).collect::<Option<_>>().map(Change::Edits);
        }
        if let Some(content) = self.text(&CONTENT_KEYS) {
            return Some(self.content(tool, content));
        }
        if let Some(patch) = self.text(&PATCH_KEYS) {
            return Some(Change::Patch(patch));
        }
        if self.is_set(&["delete"]) {
            return Some(Change::Deletion);
        }
        self.edit().map(|edit| Change::Edits(vec![edit]))
    }

    fn content(&self, tool: &str, content: String) -> Change {
        let tool = tool.to_snake_case();
        let mode = self.0.get("mode").and_then(Value::as_str);
        let says_append = mode == Some("append") || self.0.get("append") == Some(&true.into());
        if says_append || tool.split('_').any(|word| word == "append") {
            return Change::Append(content);
        }
        let is_usual = |value: &Value| {
            let usual = ["rewrite", "overwrite", "write", "utf-8", "utf8"];
            *value == false || value.is_null() || usual.iter().any(|word| value == word)
        };
        let others = self.0.iter().filter(|(_, value)| !is_usual(value));
        let mut names = others.map(|(name, _)| name.to_snake_case()).chain([tool]);
        if names.any(|name| name.split('_').any(|word| PARTIAL_WORDS.contains(&word))) {
            Change::Addition(content)
        } else {
            Change::Content(content)
        }
    }
}

impl FileEdit {
    /// `tool` is the name that the ledger has, and `json` the call's arguments.
    pub fn parse(tool: &str, json: &str) -> Option<Self> {
        let mut members = Members(serde_json::from_str(json).ok()?);
        let path = members.text(&PATH_KEYS)?;
        let change = members.change(tool.split_once("__").map_or(tool, |(_, own)| own))?;
        Some(Self { path, change, other_arguments: members.0.into_iter().map(|m| m.0).collect() })
    }

    /// Whether nothing stays of what the file holds.
    pub fn replaces_all(&self) -> bool {
        matches!(self.change, Change::Content(_) | Change::Deletion)
    }

    pub fn is_deletion(&self) -> bool {
        matches!(self.change, Change::Deletion)
    }

    /// The file's text once the change is made to `text`. `None` if that cannot be told.
    pub fn apply(&self, text: &str) -> Option<String> {
        match &self.change {
            Change::Content(content) => Some(content.clone()),
            Change::Append(more) => Some(format!("{text}{more}")),
            Change::Deletion => Some(String::new()),
            Change::Addition(_) | Change::Patch(_) => None,
            Change::Edits(edits) => {
                let mut text = text.to_owned();
                let mut copied = 0;
                for edit in edits {
                    text = edit.apply(&text)?;
                    copied += text.len();
                    if copied > MAX_COPIED_BYTES {
                        return None;
                    }
                }
                Some(text)
            }
        }
    }
}

impl Edit {
    fn apply(&self, text: &str) -> Option<String> {
        match self {
            // This is how several clients create a file.
            Self::Replace { old, new, .. } if old.is_empty() => {
                text.is_empty().then(|| new.clone())
            }
            Self::Replace { old, new, is_everywhere } => {
                let limit = if *is_everywhere { usize::MAX } else { 1 };
                // Tools let a model write `\n` for a file's `\r\n`.
                let with_returns = |part: &str| part.replace("\r\n", "\n").replace('\n', "\r\n");
                replaced(text, old, new, limit)
                    .or_else(|| replaced(text, &with_returns(old), &with_returns(new), limit))
            }
            Self::Insert { line, new } => {
                let before = text.split_inclusive('\n').take(line.saturating_sub(1));
                let (head, tail) = text.split_at_checked(before.map(str::len).sum())?;
                let ending =
                    |part: &str| if part.is_empty() || part.ends_with('\n') { "" } else { "\n" };
                Some([head, ending(head), new, ending(new), tail].concat())
            }
        }
    }
}

/// `None` if `text` does not hold `old`.
fn replaced(text: &str, old: &str, new: &str, limit: usize) -> Option<String> {
    let count = text.matches(old).take(limit).count();
    let is_bounded = count.saturating_mul(new.len()) <= MAX_RESULT_BYTES;
    (count > 0 && is_bounded).then(|| text.replacen(old, new, limit))
}
