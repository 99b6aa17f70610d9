//! Tells the commands that only show something from those that may have an effect.

use toolgate_shell::{Access, Command, Surroundings, analyse};

const PROGRAMS: [&str; 17] = [
    "cat", "cd", "cut", "diff", "echo", "egrep", "fgrep", "find", "grep", "head", "ls", "pwd",
    "rg", "sort", "tail", "uniq", "wc",
];
const GIT_COMMANDS: [&str; 6] = ["blame", "diff", "grep", "log", "show", "status"];

/// Whether the shell command `text` surely changes nothing, and sends nothing anywhere.
pub fn only_looks(text: &str) -> bool {
    let script = analyse(text, &Surroundings::UNKNOWN);
    script.unknown.is_empty() && script.commands.iter().all(is_look)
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
