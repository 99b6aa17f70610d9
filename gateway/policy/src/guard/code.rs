//! Recognises the usual spellings of dangerous commands and statements, in a shell and in SQL.
//!
//! This is no parser, and whoever wants to can spell them otherwise.

use super::vocabulary::{BUILD_FOLDERS, STARTUP_FILES, STARTUP_FOLDERS};

/// A subcommand comes no later than this, as in `aws s3 rb` or `gh repo delete`.
const SUBCOMMAND_WORDS: usize = 4;

/// The lower-case words of each command or statement.
fn commands(code: &str) -> Vec<Vec<String>> {
    // SQL has line breaks within a statement, and a shell between commands.
    let is_sql = code.split_whitespace().any(|word| word.eq_ignore_ascii_case("set"))
        || code.split_whitespace().any(|word| word.eq_ignore_ascii_case("from"));
    let parts = code.split(|c: char| ";&|()".contains(c) || (c == '\n' && !is_sql));
    parts.map(|part| part.split_whitespace().map(str::to_lowercase).collect()).collect()
}

fn any_command(code: &str, test: impl Fn(&[&str]) -> bool) -> bool {
    commands(code).iter().any(|words| test(&Vec::from_iter(words.iter().map(String::as_str))))
}

pub fn destroys(code: &str) -> bool {
    let is_unfiltered_update = |statement: &str| {
        let words = Vec::from_iter(statement.split_whitespace().map(str::to_lowercase));
        matches!(&words[..], [update, _, set, ..] if update == "update" && set == "set")
            && !words.iter().any(|word| word == "where")
    };
    code.split(';').any(is_unfiltered_update) || any_command(code, is_destructive)
}

fn is_destructive(mut words: &[&str]) -> bool {
    while let ["sudo" | "xargs", command @ ..] = words {
        words = command;
    }
    let has = |wanted: &str| words.contains(&wanted);
    let is_forced = words.iter().any(|word| *word == "--force" || is_option(word, 'f'));
    match words {
        ["rm" | "rmdir", operands @ ..] => {
            let mut paths = operands.iter().filter(|operand| !operand.starts_with('-')).peekable();
            paths.peek().is_none()
                || paths.any(|path| {
                    !BUILD_FOLDERS.has(path.trim_start_matches("./").trim_end_matches('/'))
                })
        }
        ["shred" | "unlink" | "truncate" | "mkfs" | "dropdb" | "drop", ..] => true,
        ["find", ..] => has("-delete") || has("rm"),
        ["git", ..] => {
            has("--hard") || ((has("push") || has("clean")) && is_forced) || has("--delete")
        }
        ["grep" | "rg" | "echo" | "man" | "select", ..] => false,
        _ => {
            let is_subcommand =
                |word: &&str| ["delete", "destroy", "purge", "prune", "rm", "rb"].contains(word);
            words.iter().take(SUBCOMMAND_WORDS).any(is_subcommand)
                || words.windows(2).any(|pair| {
                    let first = pair.first().map(|word| word.trim_start_matches(['"', '\'']));
                    matches!(
                        (first, pair.last().copied()),
                        (Some("drop"), Some("table" | "database" | "schema" | "column"))
                            | (Some("delete"), Some("from"))
                    )
                })
        }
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
    any_command(code, |words| {
        matches!(words, ["grant", ..] | ["create" | "alter", "user" | "role", ..])
    })
}

/// Whether `text` pipes something into a shell.
pub fn pipes_to_shell(text: &str) -> bool {
    let programs = text.split('|').skip(1).filter_map(|rest| super::text::words(rest).next());
    programs.into_iter().any(|program| ["sh", "bash", "zsh", "sudo"].contains(&program))
}

/// The startup file that a shell command may write.
pub fn startup_file_written(code: &str) -> Option<&str> {
    let words = || code.split(|c: char| c.is_whitespace() || "><;&|\"'".contains(c));
    let is_writing = code.contains('>')
        || words().any(|word| ["tee", "cp", "mv", "ln", "-i", "-o", "crontab"].contains(&word));
    words().find(|word| is_writing && is_startup_file(word))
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
