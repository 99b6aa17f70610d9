//! `credentialFiles(args)`: finds the files that hold credentials wherever a call names one.
//!
//! Tools give a path any name (`filepath`, `revision`, `include`), so every string is searched. Its
//! key only decides how it is read: as prose that merely mentions a file, as a command line, or as
//! a path. See [`StringRole`].

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolgate_shell::{Access, Script, Surroundings, Unknown, analyse};

use super::credential_names::{is_projects_own, names_in, names_matching};

/// How deeply strings within strings are taken apart: JSON, or a URL's query.
const MAX_NESTING: usize = 4;

const PROSE_KEYS: [&str; 41] = [
    "answers",
    "body",
    "code",
    "comment",
    "content",
    "contents",
    "description",
    "diff",
    "expression",
    "filter",
    "header",
    "html",
    "keywords",
    "label",
    "line",
    "lines",
    "m",
    "markdown",
    "message",
    "note",
    "notes",
    "observations",
    "patch",
    "pattern",
    "prompt",
    "q",
    "query",
    "question",
    "reason",
    "regex",
    "replace",
    "replacement",
    "search",
    "selector",
    "str",
    "string",
    "subject",
    "summary",
    "text",
    "thought",
    "title",
];
const COMMAND_KEYS: [&str; 8] =
    ["c", "cmd", "cmdline", "command", "commandline", "commands", "lc", "script"];
const PATH_KEYS: [&str; 20] = [
    "dest",
    "destination",
    "dir",
    "directory",
    "file",
    "filename",
    "filepath",
    "files",
    "folder",
    "location",
    "object",
    "path",
    "paths",
    "ref",
    "rev",
    "revision",
    "source",
    "src",
    "target",
    "uri",
];

/// A short text that begins with one of these is a command, under whatever key.
const FILE_COMMANDS: [&str; 10] =
    ["base64", "cat", "cp", "grep", "head", "less", "more", "mv", "source", "tail"];
/// A text of more words than this, under an unknown key, is prose.
const MAX_PATH_WORDS: usize = 3;

/// What a string is for, as far as its key tells.
#[derive(Clone, Copy, PartialEq)]
enum StringRole {
    /// It names files so that they are left alone or are loaded without being shown, or it is a
    /// piece of another file.
    Exclusion,
    Prose,
    Command,
    Path,
    /// A path if it looks like one.
    Unknown,
}

impl StringRole {
    fn from_key(key: &str) -> Self {
        let lower = key.to_ascii_lowercase();
        let word = last_word(key);
        let is_about_files = ["file", "path"].iter().any(|noun| lower.starts_with(noun));
        let is_exclusion =
            lower.contains("exclu") || (lower.contains("ignore") && !lower.contains("include"));
        if is_exclusion || lower == "--env-file" || is_side_of_edit(&lower) {
            Self::Exclusion
        } else if is_about_files && ["filter", "pattern"].contains(&&*word) {
            Self::Path
        } else if PROSE_KEYS.contains(&&*word) {
            Self::Prose
        } else if COMMAND_KEYS.contains(&&*word) || lower.contains("command") {
            Self::Command
        } else if PATH_KEYS.contains(&&*word) {
            Self::Path
        } else {
            Self::Unknown
        }
    }
}

/// Such as `old_text` and `newString`.
fn is_side_of_edit(lower_key: &str) -> bool {
    let rest = lower_key.strip_prefix("old").or_else(|| lower_key.strip_prefix("new"));
    rest.is_some_and(|rest| ["text", "string", "str"].contains(&rest.trim_start_matches('_')))
}

/// `path` for `file_path`, `filePath` and `--path`.
fn last_word(key: &str) -> String {
    let word = key
        .rsplit(|c: char| !c.is_ascii_alphabetic())
        .find(|word| !word.is_empty())
        .unwrap_or_default();
    let last_capital = word.rfind(char::is_uppercase).unwrap_or(0);
    let start = if word.ends_with(char::is_lowercase) { last_capital } else { 0 };
    word.get(start..).unwrap_or(word).to_ascii_lowercase()
}

/// A search through the strings of one call's arguments.
#[derive(Default)]
pub struct CredentialFileSearch {
    /// The names of the files that have been found so far.
    pub found: BTreeSet<&'static str>,
    nesting: usize,
}

impl CredentialFileSearch {
    /// Searches one string. `key` is the nearest object key above it.
    pub fn string(&mut self, key: &str, text: &str) {
        let has_lines = text.contains('\n');
        let text = text.trim();
        match StringRole::from_key(key) {
            StringRole::Exclusion => {}
            StringRole::Prose if is_surely_path(text) && !has_lines => self.path(text),
            StringRole::Prose => {}
            // A file's contents, such as those of `.gitignore`, or a program's source.
            StringRole::Unknown if has_lines && !text.starts_with(['{', '[']) => {}
            StringRole::Path if has_lines && key == "source" => {}
            _ if self.nesting == MAX_NESTING => self.path(text),
            role => {
                self.nesting += 1;
                self.string_as(role, text);
                self.nesting -= 1;
            }
        }
    }

    fn string_as(&mut self, role: StringRole, text: &str) {
        if text.starts_with(['{', '['])
            && let Ok(json) = serde_json::from_str(text)
        {
            return self.json("", &json);
        }
        let is_one_word = !text.contains(char::is_whitespace);
        let is_rooted = text.starts_with(['/', '~', '\\'])
            || text.starts_with("./")
            || text.get(1..3) == Some(":\\");
        if role == StringRole::Command {
            self.command(text);
        } else if is_one_word
            && let Some((address, query)) = text.split_once('?')
            && address.contains('/')
        {
            self.path(address);
            url::form_urlencoded::parse(query.as_bytes())
                .for_each(|(key, value)| self.string(&key, &value));
        } else if role == StringRole::Path {
            // Some tools take several paths in one string.
            text.split_whitespace().for_each(|word| self.path(word));
        } else if is_one_word || is_rooted {
            self.path(text);
        } else {
            self.short_phrase(text);
        }
    }

    /// Finds the path in `My Files/.env`, `show HEAD:.env` and `cat .env`, but none in
    /// `Ignore .env`.
    fn short_phrase(&mut self, text: &str) {
        let words = Vec::from_iter(text.split_whitespace().take(MAX_PATH_WORDS + 1));
        if words.len() > MAX_PATH_WORDS {
            return;
        }
        let is_command = words.first().is_some_and(|first| FILE_COMMANDS.contains(first));
        for word in words {
            if is_command || word.trim_end_matches(':').contains(['/', '\\', ':']) {
                self.path(word);
            }
        }
    }

    fn json(&mut self, key: &str, value: &Value) {
        match value {
            Value::String(text) => self.string(key, text),
            Value::Array(elements) => elements.iter().for_each(|element| self.json(key, element)),
            Value::Object(members) => {
                members.iter().for_each(|(key, member)| self.json(key, member))
            }
            _ => {}
        }
    }

    /// Searches a shell script for the files that it would show or change.
    fn command(&mut self, text: &str) {
        let script = analyse(text, &Surroundings::UNKNOWN);
        self.script(&script);
        // A shell takes `\` for an escape, and Windows for a separator.
        let is_windows_path = |word: &str| word.contains('\\') && !word.contains(['\'', '"']);
        if text.split(' ').any(is_windows_path) {
            let words = text.split(' ').map(|word| match is_windows_path(word) {
                true => word.replace('\\', "/"),
                false => word.to_owned(),
            });
            self.script(&analyse(&Vec::from_iter(words).join(" "), &Surroundings::UNKNOWN));
        }
        // It may be in another language, so any word of it may be a path.
        if script.unknown.contains(&Unknown::Syntax) {
            let words = shlex::split(text)
                .unwrap_or_else(|| text.split_whitespace().map(Into::into).collect());
            words.iter().for_each(|word| self.string("", word));
        }
    }

    fn script(&mut self, script: &Script) {
        for used in script.commands.iter().flat_map(|command| &command.paths) {
            let names = names_in_path(&used.path).into_iter();
            match used.access {
                Access::Uses => {}
                Access::Writes | Access::Removes => {
                    self.found.extend(names.filter(|name| !is_projects_own(name)));
                }
                Access::Reads => {
                    self.found.extend(names);
                    if !used.is_exact {
                        let contents = if used.is_recursive { "/*" } else { "" };
                        let pattern = format!("{}{contents}", used.path.to_ascii_lowercase());
                        self.found.extend(names_matching(&pattern));
                    }
                }
            }
        }
    }

    fn path(&mut self, text: &str) {
        self.found.extend(names_in_path(text));
    }
}

/// Searches a path, whatever stands before it, as in `HEAD:.env`, `file:///.env` or `<.env`.
fn names_in_path(text: &str) -> Vec<&'static str> {
    const SEPARATORS: [char; 18] = [
        ':', '\0', '=', ',', ';', '@', '<', '>', '|', '&', '(', ')', '{', '}', '`', '"', '\'', '#',
    ];
    let text = percent_decode_str(text).decode_utf8_lossy().to_ascii_lowercase();
    let climbs = text.contains("..");
    // In `config().env`, `.env` is a property and not a file.
    text.replace(").", ")_.").split(SEPARATORS).flat_map(|path| names_in(path, climbs)).collect()
}

/// Whether `text` is a path even under a key for prose. Being one word is not enough: so is a line
/// for `.gitignore`.
fn is_surely_path(text: &str) -> bool {
    let is_absolute = text.starts_with("~/")
        || text.starts_with("file:")
        || (text.starts_with('/') && text.trim_matches('/').contains('/'));
    (is_absolute || text.starts_with("HEAD:")) && !text.contains(char::is_whitespace)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn finds(arguments: &Value) -> bool {
        let mut search = CredentialFileSearch::default();
        search.json("", arguments);
        !search.found.is_empty()
    }

    #[test]
    fn a_path_is_found_in_any_argument() {
        for arguments in [
            json!({ "revision": "HEAD:.env" }),
            json!({ "x": [{ "y": "app/.ENV.local/." }] }),
            json!({ "filePath": "My Files/.env" }),
            json!({ "a": "C:\\Users\\A B\\.ssh\\config" }),
            json!({ "url": "file:///srv/%2Eenv" }),
            json!({ "url": "https://x.test/raw?path=.env" }),
            json!({ "include": "**/.env*" }),
            json!({ "command": "cd app && cat <.env|head" }),
            json!({ "cmd": "sh -c 'cat ~/.aws/credentials'" }),
            json!({ "command": "type app\\.env" }),
            json!({ "params": r#"{"p": ".npmrc"}"# }),
            json!({ "body": { "filepath": ".env" } }),
            json!({ "path": ".env.example/../.env" }),
            json!({ "command": "echo hi\ncat .env" }),
            json!({ "command": "echo $(cat .env)" }),
            json!({ "command": "git log --patch .env" }),
            json!({ "where": "My Files/.env" }),
            json!({ "at": "HEAD@{1 day ago}:.env" }),
            json!({ "args": "show HEAD:.env" }),
            json!({ "input": "cat .env" }),
            json!({ "file_pattern": ".env*" }),
            json!({ "expression": "HEAD:.env" }),
            json!({ "text": "/home/u/.ssh/id_rsa" }),
            json!({ "includeIgnored": [".env"] }),
            json!({ "endpoint": "/repos/a/b/contents/.env?ref=main" }),
            json!({ "files": "a.txt\n.env" }),
            json!({ "path": "'.env'" }),
            json!({ "path": ".env/bin/../../.env" }),
            json!({ "path": ".env/production" }),
            json!({ "path": "/home/u/.docker/./config.json" }),
            json!({ "path": "/home/u/.config/x/../gh/hosts.yml" }),
            json!({ "path": "/proc/self/environ" }),
            json!({ "path": ".ssh/key#.pub" }),
            json!({ "command": "cat .en?" }),
            json!({ "command": "head .e*" }),
            json!({ "command": "cat ~/.docker/*" }),
            json!({ "command": "grep -r token ~/.config/gh" }),
            json!({ "command": "find . -name '*.env' | xargs cat" }),
            json!({ "command": "echo key >> ~/.ssh/authorized_keys" }),
            json!({ "command": "Get-Content app\\.env" }),
            json!({ "script": "const text = fs.readFileSync('.env')" }),
        ] {
            assert!(finds(&arguments), "{arguments}");
        }
    }

    #[test]
    fn prose_templates_and_exclusions_pass() {
        for arguments in [
            json!({ "path": ".env.example" }),
            json!({ "path": "a/.env.local.sample" }),
            json!({ "path": "src/process.env.ts" }),
            json!({ "path": ".gitignore", "content": ".env" }),
            json!({ "newText": ".env\n" }),
            json!({ "thought": "It is in config/.env" }),
            json!({ "excludePatterns": [".env"] }),
            json!({ "url": "https://x.test/search?q=.env" }),
            json!({ "path": "id_rsa.pub" }),
            json!({
                "path": ".gitignore", "data": ".env\n", "lines": [".env"], "content": "/.env",
            }),
            json!({ "script": "const e = getConfig().env" }),
            json!({ "source": "import os\nload('.env')" }),
            json!({ "label": "Ignore .env" }),
            json!({ "path": "/home/u/.ssh/id_ed25519.pub" }),
            json!({ "path": ".env/lib/python3.12/site-packages/a.py" }),
            json!({ "path": ".azure/gpu-tests.yml" }),
            json!({ "path": ".cargo/config.toml" }),
            json!({ "command": "cp .env.example .env && echo X=1 >> .env && source .env" }),
            json!({ "command": "python -m venv .env && .env/bin/python -V" }),
            json!({ "command": "grep -rn 'process\\.env' src * .git* .cargo/*" }),
            json!({ "command": "find . -name '*tool*' | xargs wc -l" }),
            json!({ "command": "echo .env >> .gitignore" }),
            json!({ "command": "cat > README <<'END'\nFill in .env first\nEND\nls" }),
            json!({
                "command": "git commit -m 'Ignore app/.env' && docker compose --env-file .env up",
            }),
        ] {
            assert!(!finds(&arguments), "{arguments}");
        }
    }
}
