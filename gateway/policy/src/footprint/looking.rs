//! Tells the commands that only show something from those that may have an effect.

use serde_json::Value;
use toolgate_shell::{Access, Command, Surroundings, Unknown, analyse};

const PROGRAMS: [&str; 17] = [
    "cat", "cd", "cut", "diff", "echo", "egrep", "fgrep", "find", "grep", "head", "ls", "pwd",
    "rg", "sort", "tail", "uniq", "wc",
];
const GIT_COMMANDS: [&str; 6] = ["blame", "diff", "grep", "log", "show", "status"];

/// Whether a call of `builtin__shell` surely changes nothing, and sends nothing anywhere. `json` is
/// its arguments.
pub fn only_looks(json: &str) -> bool {
    let arguments: Value = json.parse().unwrap_or_default();
    let Some(text) = arguments.get("command").and_then(Value::as_str) else { return false };
    let script = analyse(text, &Surroundings::UNKNOWN);
    let is_known = script.unknown.iter().all(|unknown| *unknown == Unknown::Folder);
    is_known && script.commands.iter().all(is_look)
}

fn is_look(command: &Command) -> bool {
    let is_known = match (command.name.as_str(), command.args.first()) {
        ("git", Some(first)) => GIT_COMMANDS.contains(&first.as_str()),
        (name, _) => PROGRAMS.contains(&name),
    };
    let mut paths = command.paths.iter().filter(|used| used.path != "/dev/null");
    is_known
        && command.connections.is_empty()
        && paths.all(|used| matches!(used.access, Access::Uses | Access::Reads))
}
