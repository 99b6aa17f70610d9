//! Recognises the usual spellings of dangerous commands and statements, in a shell and in SQL.
//!
//! A tool's code may be in either language, so it is read as both. SQL is only split into words,
//! and whoever wants to can spell it otherwise.

use toolgate_shell::{Access, Command, Hazard, Surroundings, Unknown, analyse};

use super::vocabulary::{BUILD_FOLDERS, STARTUP_FILES, STARTUP_FOLDERS};

/// A subcommand comes no later than this, as in `aws s3 rb` or `gh repo delete`.
const SUBCOMMAND_WORDS: usize = 4;

const DESTROYING_SUBCOMMANDS: [&str; 6] = ["delete", "destroy", "purge", "prune", "rm", "rb"];
/// What these are given is text, and is never run as SQL.
const TEXT_PROGRAMS: [&str; 10] =
    ["cat", "cd", "echo", "gh", "git", "grep", "man", "printf", "rg", "tee"];

/// Whether `test` holds for the lower-case words of any SQL statement, also of one that a shell
/// command hands to a database's client.
fn any_statement(code: &str, test: impl Fn(&[&str]) -> bool) -> bool {
    let code = code.to_lowercase();
    let spans_lines = code.split_whitespace().any(|word| ["set", "from"].contains(&word));
    let mut statements = code.split(|c: char| ";&|()".contains(c) || (c == '\n' && !spans_lines));
    statements.any(|statement| test(&Vec::from_iter(statement.split_whitespace())))
}

pub fn destroys(code: &str) -> bool {
    let script = analyse(code, &Surroundings::UNKNOWN);
    let only_handles_text = !script.unknown.contains(&Unknown::Syntax)
        && script.commands.iter().all(|command| TEXT_PROGRAMS.contains(&command.name.as_str()));
    let may_hide_destruction = script.unknown.contains(&Unknown::Limit)
        && code.split_whitespace().any(|word| DESTROYING_SUBCOMMANDS.contains(&word));
    may_hide_destruction
        || script.hazards.iter().any(|hazard| *hazard != Hazard::DownloadToShell)
        || script.commands.iter().any(is_destructive_command)
        || (!only_handles_text && is_destructive_sql(code))
}

fn is_destructive_sql(code: &str) -> bool {
    let is_unfiltered_update = |statement: &str| {
        let words = Vec::from_iter(statement.split_whitespace().map(str::to_lowercase));
        matches!(&words[..], [update, _, set, ..] if update == "update" && set == "set")
            && !words.iter().any(|word| word == "where")
    };
    let is_removal = |pair: &[&str]| {
        let first = pair.first().map(|word| word.trim_start_matches(['"', '\'']));
        matches!(
            (first, pair.last().copied()),
            (Some("drop"), Some("table" | "database" | "schema" | "column"))
                | (Some("delete"), Some("from"))
        )
    };
    code.split(';').any(is_unfiltered_update)
        || any_statement(code, |words| match words {
            ["truncate" | "drop" | "delete", ..] => true,
            ["git" | "grep" | "rg" | "echo" | "man" | "select", ..] => false,
            _ => words.windows(2).any(is_removal),
        })
}

fn is_destructive_command(command: &Command) -> bool {
    let words = [&command.name].into_iter().chain(&command.args);
    let words = Vec::from_iter(words.map(|word| word.to_lowercase()));
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let has = |wanted: &str| words.contains(&wanted);
    let is_forced = words.iter().any(|word| *word == "--force" || is_option(word, 'f'));
    match &words[..] {
        ["rm" | "rmdir", operands @ ..] => {
            let mut paths = operands.iter().filter(|operand| !operand.starts_with('-')).peekable();
            paths.peek().is_none()
                || paths.any(|path| {
                    !BUILD_FOLDERS.has(path.trim_start_matches("./").trim_end_matches('/'))
                })
        }
        ["shred" | "unlink" | "truncate" | "mkfs" | "dropdb", ..] => true,
        ["find", ..] => has("-delete"),
        ["git", ..] => {
            has("--hard") || ((has("push") || has("clean")) && is_forced) || has("--delete")
        }
        ["grep" | "rg" | "echo" | "man" | "select", ..] => false,
        _ => words.iter().take(SUBCOMMAND_WORDS).any(|word| DESTROYING_SUBCOMMANDS.contains(word)),
    }
}

/// Whether `word` is a group of short options with `letter` in it.
fn is_option(word: &str, letter: char) -> bool {
    word.strip_prefix('-')
        .is_some_and(|letters| !letters.starts_with('-') && letters.contains(letter))
}

/// Whether `code` is SQL that only reads.
pub fn only_selects(code: &str) -> bool {
    let statements = code.split(';').filter_map(|statement| statement.split_whitespace().next());
    let mut verbs = statements.map(str::to_lowercase);
    let selects_into = code.split_whitespace().any(|word| word.eq_ignore_ascii_case("into"));
    verbs.all(|verb| ["select", "show", "describe"].contains(&verb.as_str()))
        && !selects_into
        && !code.contains("://")
}

/// Whether `code` is SQL that changes who may do what.
pub fn changes_access(code: &str) -> bool {
    any_statement(code, |words| {
        matches!(words, ["grant", ..] | ["create" | "alter", "user" | "role", ..])
    })
}

/// Whether `text` pipes something into a shell. It is a file's content, such as Markdown or YAML,
/// which a shell's grammar would not fit.
pub fn pipes_to_shell(text: &str) -> bool {
    let programs = text.split('|').skip(1).filter_map(|rest| super::text::words(rest).next());
    programs.into_iter().any(|program| ["sh", "bash", "zsh", "sudo"].contains(&program))
}

/// The startup file that a shell command may write, as the command spells it. Where it is put
/// together from parts, all of the command stands for it.
pub fn startup_file_written(code: &str) -> Option<&str> {
    let script = analyse(code, &Surroundings::UNKNOWN);
    let paths = script.commands.iter().flat_map(|command| &command.paths);
    let written = paths.filter(|used| used.access == Access::Writes).map(|used| &used.path);
    let crontabs = script.commands.iter().filter(|it| it.name == "crontab" && it.args != ["-l"]);
    let file = written.chain(crontabs.map(|it| &it.name)).find(|path| is_startup_file(path))?;
    Some(code.matches(file.as_str()).next().unwrap_or(code))
}

/// Whether a shell, an agent, git or this gateway obeys the file without anyone running it.
pub fn is_startup_file(path: &str) -> bool {
    let path = path.to_lowercase();
    let parts = Vec::from_iter(path.split(['/', '\\']).filter(|part| !["", "."].contains(part)));
    let is_configuration = match parts[..] {
        [.., ".github", "workflows", _] => true,
        // The gateway's own.
        [.., "namespaces" | "policies", name] => name.ends_with(".toml"),
        _ => false,
    };
    // Agents keep whole checkouts below their own folders.
    let in_checkout = parts.rsplit(|part| *part == "worktrees").next().unwrap_or_default();
    is_configuration
        || parts.last().is_some_and(|name| STARTUP_FILES.has(name))
        || in_checkout.iter().any(|folder| STARTUP_FOLDERS.has(folder))
}
