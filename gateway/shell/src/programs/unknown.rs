//! A program without an entry of its own. What looks like a path is taken to be read, unless the
//! option before it has a name that commonly means otherwise.

use super::hosts::{connect, url_of};
use super::{Effects, Invocation, Run, is_among};
use crate::Access;
use crate::value::Value;

/// An option's value is text if one of these is the last word of the option's name.
const TEXT_OPTIONS: &str = "m message msg body title subject description desc comment notes note \
    text reason label query search grep regex regexp pattern filter jq format template prompt name \
    summary k keyword";
/// The file is loaded as settings or as a key, and is not shown.
const SETTINGS_OPTIONS: &str = "env-file envfile env_file dotenv dotenv-path kubeconfig \
    userconfig globalconfig identity identity-file private-key key-file keyfile ssh-key homedir \
    netrc-file config-file";
const OUTPUT_OPTIONS: &str = "o output out outfile out-file output-file outdir out-dir output-dir";
const REWRITING_OPTIONS: &str = "--write --in-place --inplace --fix";
/// These connect to the URLs that they are given.
const CONNECTING: &str = "npm pnpm yarn bun pip pipx uv poetry pdm cargo gem bundle composer go \
    brew conda mamba helm svn hg dpkg rpm dnf yum apk lynx w3m links open xdg-open psql mysql \
    redis-cli mongosh websocat grpcurl";
/// These have short options for a title, a body and the like.
const TAKING_PROSE: &str = "gh glab jira";

/// The value of one of these is a shell's command.
const COMMAND_OPTIONS: &str = "--run --command --cmd --exec";

pub fn describe(call: &Invocation<'_>, effects: &mut Effects) {
    // Many programs hand the end of their arguments on, as in `nix develop -c sh -c CODE`.
    let starts_shell = |pair: &[Value]| {
        matches!(pair, [shell, option]
            if is_among(&shell.text, "sh bash zsh") && is_among(&option.text, "-c -lc -ec"))
    };
    let (args, shell) =
        call.args.split_at(call.args.windows(2).position(starts_shell).unwrap_or(call.args.len()));
    if !shell.is_empty() {
        effects.runs.push(Run::words(shell.to_vec()));
    }
    let rewrites = call.args.iter().any(|arg| is_among(&arg.text, REWRITING_OPTIONS));
    let mut option = "";
    for arg in args {
        let (name, value) = match arg.split_once('=') {
            Some((name, value)) if name.starts_with('-') => (name, value),
            _ if arg.text.starts_with('-') => {
                option = &arg.text;
                continue;
            }
            _ => (option, arg.clone()),
        };
        option = "";
        if is_among(name, COMMAND_OPTIONS) && value.text.contains(' ') {
            effects.runs.push(Run::shell(value));
            continue;
        }
        let Some(access) = access_after(call, name) else { continue };
        if is_among(call.name, CONNECTING)
            && let Some(url) = url_of(&value)
        {
            connect(effects, &url, &[], false);
        }
        let Some(path) = path_in(call, &value) else { continue };
        effects.touch(&path, access);
        if rewrites && access == Access::Reads && path.text != "." {
            effects.touch(&path, Access::Writes);
        }
    }
}

/// How a path is accessed that follows `option`. `None` if what follows is only text.
fn access_after(call: &Invocation<'_>, option: &str) -> Option<Access> {
    let name = option.trim_start_matches('-').to_ascii_lowercase();
    let last_word = name.rsplit(['-', '_']).next().unwrap_or_default();
    let is_exclusion =
        name.contains("exclu") || (name.contains("ignore") && !name.starts_with("no"));
    let is_prose = is_among(call.name, TAKING_PROSE) && is_among(option, "-b -t -n -d -q -S -c");
    let is_secret_store =
        call.name == "gh" && call.args.first().is_some_and(|it| it.text == "secret");
    if is_exclusion || is_prose || (is_among(last_word, TEXT_OPTIONS)) {
        None
    } else if is_among(&name, SETTINGS_OPTIONS) && !is_secret_store {
        Some(Access::Uses)
    } else if is_among(&name, OUTPUT_OPTIONS) {
        Some(Access::Writes)
    } else {
        Some(Access::Reads)
    }
}

/// The path in an operand such as `notes.md`, `@notes.md`, `file:///notes.md` or `key=a/notes.md`.
pub fn path_in(call: &Invocation<'_>, operand: &Value) -> Option<Value> {
    let value = match operand.split_once('=') {
        // `ENV_FILE=.env` is a setting, as for `make`.
        Some((name, _)) if !name.contains(|c: char| c.is_ascii_lowercase() || c == '/') => {
            return None;
        }
        Some((name, value)) if !name.contains('/') => value,
        _ => operand.clone(),
    };
    let prefixes = ["@", "file://", "fileb://"];
    let value = prefixes.iter().find_map(|prefix| value.strip_prefix(prefix)).unwrap_or(value);
    if value.text.contains(['\n', '|']) || value.text.contains("://") {
        return None;
    }
    let is_path = match value.text.contains(' ') {
        true => is_rooted(&value.text) || call.disk.exists(&value) == Some(true),
        false => looks_like_path(&value.text) || call.disk.is_link(&value),
    };
    is_path.then_some(value)
}

fn is_rooted(text: &str) -> bool {
    ["/", "~/", "./", "../", ".\\"].iter().any(|root| text.starts_with(root))
        || text.get(1..3) == Some(":\\")
}

pub fn looks_like_path(text: &str) -> bool {
    // A backslash elsewhere is more likely an escape in a regular expression than a separator.
    let is_plain =
        !text.contains(['\\', '^']) && text.contains(|c: char| !c.is_ascii_digit() && c != '.');
    is_rooted(text)
        || [".", "..", "~"].contains(&text)
        || (is_plain && (text.contains(['/', '.']) || text.starts_with("id_")))
}
