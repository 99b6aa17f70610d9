//! Tells the gateway's commands that only show something from those that change what governs an
//! agent, or make a call outside its run.

use toolgate_shell::Command;

const PROGRAM: &str = "toolgate";
const KILLERS: [&str; 2] = ["killall", "pkill"];
/// The options that may stand before a subcommand, and take a value.
const GLOBAL_OPTIONS: [&str; 4] = ["-c", "--config", "--log-level", "--log-format"];
/// Any other command counts as a control, so a new one is until it is listed here.
const ONLY_SHOWING: [&[&str]; 15] = [
    &["approvals", "list"],
    &["check"],
    &["completions"],
    &["doctor"],
    &["help"],
    &["ledger", "changes"],
    &["ledger", "events"],
    &["ledger", "head"],
    &["ledger", "list"],
    &["ledger", "verify"],
    &["lock", "diff"],
    &["policy"],
    &["status"],
    &["tools"],
    &["trace"],
];

pub fn is_control(command: &Command) -> bool {
    let name = command.name.to_lowercase();
    if KILLERS.contains(&name.as_str()) {
        return command.args.iter().any(|arg| arg.contains(PROGRAM));
    }
    if name != PROGRAM {
        return false;
    }
    let mut words = Vec::new();
    let mut args = command.args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if GLOBAL_OPTIONS.contains(&arg) {
            args.next();
        } else if !arg.starts_with("--config=") && !arg.starts_with("--log-") {
            words.push(arg);
        }
    }
    // After an option that takes a value, or after `--`, `--help` asks for no help.
    let first_option = words.iter().find(|word| word.starts_with('-'));
    let asks_for_help =
        first_option.is_some_and(|option| ["-h", "--help", "-V", "--version"].contains(option));
    !asks_for_help && !ONLY_SHOWING.iter().any(|showing| words.starts_with(showing))
}
