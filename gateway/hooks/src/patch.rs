//! Splits the `apply_patch` format of Codex and Cline into a write for each file.
//!
//! Only the headers are understood. Whatever any client would take for one counts as one, so that
//! no file is changed unjudged.

use crate::actions::Change;
use crate::paths::with_literal_tilde;
use crate::{Action, Folders};

const PROGRAMS: [&str; 2] = ["apply_patch", "applypatch"];

#[derive(Clone, Copy)]
enum Operation {
    Add,
    Update,
    Delete,
}

/// The part of a patch that is about one file.
struct Section<'a> {
    operation: Operation,
    path: &'a str,
    moved_to: Option<&'a str>,
    /// With the header.
    lines: Vec<&'a str>,
}

pub fn writes(folders: &Folders, patch: &str) -> Vec<Action> {
    sections(patch).iter().flat_map(|section| section.writes(folders)).collect()
}

fn sections(patch: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section<'_>> = Vec::new();
    let mut is_open = false;
    for line in patch.lines() {
        if let Some((operation, path)) = header(line) {
            sections.push(Section { operation, path, moved_to: None, lines: vec![line] });
            is_open = true;
        } else if let Some(section) = sections.last_mut() {
            section.moved_to = section.moved_to.or(marked(line, "*** Move to:"));
            is_open &= !line.starts_with("*** End Patch");
            if is_open {
                section.lines.push(line);
            }
        }
    }
    sections
}

fn header(line: &str) -> Option<(Operation, &str)> {
    let marks = [
        (Operation::Add, "*** Add File:"),
        (Operation::Update, "*** Update File:"),
        (Operation::Delete, "*** Delete File:"),
    ];
    marks.into_iter().find_map(|(operation, mark)| Some((operation, marked(line, mark)?)))
}

/// The path after `mark`. JavaScript trims a byte-order mark as white space.
fn marked<'a>(line: &'a str, mark: &str) -> Option<&'a str> {
    let is_space = |c: char| c.is_whitespace() || c == '\u{feff}';
    Some(line.trim_start().strip_prefix(mark)?.trim_matches(is_space))
}

impl Section<'_> {
    fn writes(&self, folders: &Folders) -> Vec<Action> {
        let write = |path, change| Action::write(folders, &with_literal_tilde(path), change);
        let text = match self.operation {
            Operation::Add => {
                let added = self.lines.iter().filter_map(|line| line.strip_prefix('+'));
                added.flat_map(|line| [line, "\n"]).collect()
            }
            Operation::Update | Operation::Delete => self.lines.join("\n") + "\n",
        };
        match (self.operation, self.moved_to) {
            (Operation::Add, _) => vec![write(self.path, Change::Content(&text))],
            (Operation::Delete, _) => vec![write(self.path, Change::Delete)],
            (Operation::Update, None) => vec![write(self.path, Change::Patch(&text))],
            (Operation::Update, Some(new)) => {
                vec![write(new, Change::Patch(&text)), write(self.path, Change::Delete)]
            }
        }
    }
}

/// The actions of a shell command that may hand a patch to `apply_patch`, which Codex then applies
/// by itself. A command that does anything besides is a `shell` too.
pub fn shell_actions(folders: &Folders, command: &str, cwd: Option<&str>) -> Vec<Action> {
    let shell = || Action::shell(folders, command, cwd);
    if !command.lines().any(runs_apply_patch) {
        return vec![shell()];
    }
    let mut folders = folders.within(cwd.unwrap_or("."));
    let (first_line, body) = command.trim().split_once('\n').unwrap_or_default();
    let mut invocation = first_line;
    if let Some((folder, rest)) = leading_cd(first_line) {
        folders = folders.within(&folder);
        invocation = rest;
    }
    let mut actions = writes(&folders, command);
    if actions.is_empty() || !is_only_a_patch(invocation, body) {
        actions.insert(0, shell());
    }
    actions
}

pub fn is_program(word: &str) -> bool {
    PROGRAMS.contains(&word)
}

fn runs_apply_patch(line: &str) -> bool {
    let mut commands = line.split(['&', ';', '|', '(']);
    commands.any(|command| command.trim_start().split([' ', '<']).next().is_some_and(is_program))
}

/// The folder and the rest of `cd FOLDER && REST`, if the shell would expand nothing in the folder.
fn leading_cd(line: &str) -> Option<(String, &str)> {
    let (folder, rest) = line.strip_prefix("cd ")?.split_once("&&")?;
    let is_plain = folder.chars().all(|c| c.is_alphanumeric() || " /._-+@'\"".contains(c));
    let [folder] = <[String; 1]>::try_from(shlex::split(folder)?).ok()?;
    is_plain.then_some((folder, rest))
}

/// Whether `invocation` is `apply_patch <<WORD`, and `body` is that here-document and no more.
fn is_only_a_patch(invocation: &str, body: &str) -> bool {
    let Some((program, word)) = invocation.split_once("<<") else { return false };
    let word = word.trim();
    let unquoted = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
    let quoted = unquoted('\'').or_else(|| unquoted('"'));
    let delimiter = quoted.unwrap_or(word);
    let mut lines = body.split('\n');
    is_program(program.trim())
        && delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && (quoted.is_some() || !body.contains(['$', '`', '\\']))
        && lines.next_back() == Some(delimiter)
        && lines.all(|line| line != delimiter)
}
