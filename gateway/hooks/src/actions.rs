//! Makes the [`Action`]s that all clients' tools come down to.

use serde_json::{Value, json};

use crate::fields::string;
use crate::{Action, EventError, Folders, McpTool, ToolUse};

/// Each action is a ledger entry, and they are judged one after another.
pub const MAX_ACTIONS: usize = 1000;

/// What a `write` does to its file.
pub enum Change<'a> {
    Content(&'a str),
    Edits(Vec<Value>),
    Patch(&'a str),
    Delete,
}

impl Action {
    fn new(tool: &str, arguments: Value) -> Self {
        Self { tool: tool.to_owned(), arguments }
    }

    fn with(mut self, key: &str, text: Option<&str>) -> Self {
        let text = text.filter(|text| !text.is_empty());
        if let (Some(arguments), Some(text)) = (self.arguments.as_object_mut(), text) {
            arguments.insert(key.to_owned(), text.into());
        }
        self
    }

    pub(crate) fn shell(folders: &Folders, command: &str, cwd: Option<&str>) -> Self {
        let cwd = cwd.filter(|cwd| !cwd.is_empty()).map(|cwd| folders.resolve(cwd));
        Self::new("shell", json!({ "command": command })).with("cwd", cwd.as_deref())
    }

    pub(crate) fn read(folders: &Folders, path: &str) -> Self {
        Self::new("read", json!({ "path": folders.resolve(path) }))
    }

    /// A read of the files at or below `path`, which is the working folder by default.
    pub(crate) fn search(
        folders: &Folders,
        path: Option<&str>,
        pattern: Option<&str>,
        glob: Option<&str>,
    ) -> Self {
        let path = path.filter(|path| !path.is_empty()).unwrap_or(".");
        Self::read(folders, path).with("pattern", pattern).with("glob", glob)
    }

    pub(crate) fn write(folders: &Folders, path: &str, change: Change<'_>) -> Self {
        let path = folders.resolve(path);
        let arguments = match change {
            Change::Content(content) => json!({ "path": path, "content": content }),
            Change::Edits(edits) => json!({ "path": path, "edits": edits }),
            Change::Patch(patch) => json!({ "path": path, "patch": patch }),
            Change::Delete => json!({ "path": path, "delete": true }),
        };
        Self::new("write", arguments)
    }

    pub(crate) fn searched(mut self) -> Self {
        if let Some(arguments) = self.arguments.as_object_mut() {
            arguments.insert("searched".to_owned(), true.into());
        }
        self
    }

    pub(crate) fn fetch(url: &str, prompt: Option<&str>) -> Self {
        Self::new("fetch", json!({ "url": url })).with("prompt", prompt)
    }

    /// A tool of no common kind. An input that is no object goes under `input`.
    pub(crate) fn by_name(name: &str, input: &Value) -> Self {
        let arguments = match input {
            Value::Object(_) => input.clone(),
            Value::Null => json!({}),
            other => json!({ "input": other }),
        };
        Self::new(name, arguments)
    }
}

/// An edit from `old_string` and `new_string`, as most clients spell one.
pub fn edit(input: &Value, is_for_all: bool) -> Result<Value, EventError> {
    let old = string(input, &["old_string"])?;
    let new = string(input, &["new_string"])?;
    Ok(match is_for_all {
        true => json!({ "old_text": old, "new_text": new, "all": true }),
        false => json!({ "old_text": old, "new_text": new }),
    })
}

/// The same where `replace_all` says that it is for every occurrence.
pub fn replacement(input: &Value) -> Result<Value, EventError> {
    edit(input, input.get("replace_all") == Some(&true.into()))
}

/// The command line that runs exactly `words`.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String, EventError> {
    let has_nul = EventError::Input { field: "command", expected: "text without a NUL" };
    shlex::try_join(words).map_err(|_| has_nul)
}

impl McpTool {
    /// From `SERVER__TOOL`. A tool's name may hold `__` too, as the gateway's all do.
    pub(crate) fn split(name: &str) -> Option<Self> {
        let (server, tool) = name.split_once("__")?;
        Some(Self { server: Some(server.to_owned()), tool: tool.to_owned() })
    }
}

impl ToolUse {
    pub(crate) fn new(
        id: Option<String>,
        name: String,
        actions: Vec<Action>,
    ) -> Result<Self, EventError> {
        match actions.len() {
            0 => Err(EventError::NoAction),
            1..=MAX_ACTIONS => Ok(Self { id, name, mcp: None, actions, may_come_twice: false }),
            _ => Err(EventError::TooManyActions),
        }
    }

    pub(crate) fn of_mcp(id: Option<String>, name: String, mcp: McpTool, input: &Value) -> Self {
        let server = mcp.server.as_deref().unwrap_or("unknown");
        let action = Action::by_name(&format!("mcp__{server}__{}", mcp.tool), input);
        Self { id, name, mcp: Some(mcp), actions: vec![action], may_come_twice: false }
    }
}
