//! `git`.

use super::hosts::{connect, remote_url_of, url_of};
use super::unknown::looks_like_path;
use super::{Effects, Invocation, Options, Run, is_among};
use crate::value::{Stream, Value};
use crate::{Access, Hazard};

/// The options of any subcommand whose values are no pathspecs.
const VALUED: &str = "--message --file< --author --date --grep --format --pretty --since --until \
    --exclude --source --branch --depth --origin --push-option --output> --pathspec-from-file< \
    --trailer --fixup --reference --filter --repo --contents<";

pub fn git(call: &Invocation<'_>, effects: &mut Effects) {
    let global = Options::parse_leading(call.args, "-C -c --git-dir^ --work-tree^ --namespace");
    global.touch_files(effects);
    effects.folders.extend(global.values("-C").cloned());
    let Some((subcommand, args)) = global.operands.split_first() else { return };
    let subcommand = subcommand.text.as_str();
    let short = match subcommand {
        "commit" | "tag" | "merge" | "notes" | "stash" => "-m -F< -C",
        "log" | "show" | "diff" | "whatchanged" | "blame" => "-S -G -n -L",
        "grep" => "-e -f< -A -B -C -m",
        "checkout" | "switch" | "clone" | "worktree" | "submodule" => "-b -B -c -o -j",
        "restore" => "-s",
        "clean" => "-e",
        "rebase" => "-x --exec",
        "push" | "archive" => "-o",
        "config" => "-f<",
        _ => "",
    };
    let options = Options::parse(args, &format!("{short} {VALUED}"));
    options.touch_files(effects);
    let paths = pathspecs(&options.operands);
    match subcommand {
        "push" | "clone" | "fetch" | "pull" | "ls-remote" => remote(subcommand, &options, effects),
        "submodule" => submodule(args, &options, effects),
        "add" | "stage" | "commit" | "hash-object" | "apply" | "am" | "blame" | "annotate" => {
            effects.touch_all(paths, Access::Reads);
        }
        "show" | "diff" | "log" | "whatchanged" | "cat-file" | "archive" | "grep" => {
            show(subcommand, &options, effects);
        }
        "status" | "check-ignore" | "check-attr" | "ls-files" | "update-index" => {
            effects.touch_all(paths, Access::Uses);
        }
        "rm" if options.has("--cached -n --dry-run") => effects.touch_all(paths, Access::Uses),
        "rm" => paths.for_each(|path| effects.remove_mildly(path, options.has("-r"))),
        "mv" => {
            let args = options.operands.as_slice();
            super::copies::copy(&Invocation { name: "mv", args, ..*call }, effects);
        }
        "restore" if options.has("--staged -S") && !options.has("--worktree -W") => {
            effects.touch_all(paths, Access::Uses);
        }
        "restore" => restore(call, &options.operands, effects),
        "send-email" => super::mail::send_patches(args, effects),
        "stash" if options.has("-a --all") => stash_all(call, &options, effects),
        "checkout" => checkout(call, &options, effects),
        "clean" => clean(&options, effects),
        "rebase" => effects.runs.extend(options.values("-x --exec").cloned().map(Run::shell)),
        "rev-parse" if options.has("--show-toplevel") => {
            effects.output = call.disk.project().map(Stream::text);
        }
        _ => {}
    }
}

/// Leaves out the pathspecs that exclude.
fn pathspecs(operands: &[Value]) -> impl Iterator<Item = &Value> {
    let excludes =
        |path: &Value| [":!", ":^", ":(exclude"].iter().any(|it| path.text.starts_with(it));
    operands.iter().filter(move |path| !excludes(path))
}

fn remote(subcommand: &str, options: &Options, effects: &mut Effects) {
    let repository = options.value("--repo").or(options.operands.first());
    if let Some(url) = repository.and_then(remote_url_of) {
        connect(effects, &url, &[], subcommand == "push");
    }
    if subcommand == "clone" {
        let named = repository.map(|it| Value::known(it.file_name().text.trim_end_matches(".git")));
        let folder = options.operands.get(1).cloned().or(named);
        effects.touch_all(&folder, Access::Writes);
        effects.made_folders.extend(folder);
    }
    if subcommand != "push" || options.has("-n") || options.has_long("--dry-run", 4) {
        return;
    }
    let is_forcing = |refspec: &Value| {
        refspec.text.starts_with('+') || (refspec.text.starts_with(':') && refspec.text.len() > 1)
    };
    let is_forced = options.has("-f -d --force")
        || options.has_long("--force-with-lease", 9)
        || options.has_long("--mirror", 3)
        || options.has_long("--delete", 4)
        || options.has_long("--prune", 5)
        || options.operands.iter().any(is_forcing);
    if is_forced {
        effects.hazards.insert(Hazard::ForcePush);
    }
}

fn submodule(args: &[Value], options: &Options, effects: &mut Effects) {
    if let Some(at) = args.iter().position(|arg| arg.text == "foreach") {
        let command = Options::parse_leading(args.get(at + 1..).unwrap_or_default(), "").operands;
        effects.runs.push(Run::shell(Value::joined(&command, " ")));
    } else if let Some(url) = options.operands.get(1).and_then(url_of) {
        connect(effects, &url, &[], false);
    }
}

/// The subcommands that print contents, of the working tree or of `REVISION:path`.
fn show(subcommand: &str, options: &Options, effects: &mut Effects) {
    let has_patch = options.has("-p -u --patch -U -L --word-diff --cc");
    let only_names = options.has("--stat --name-only --name-status --numstat --quiet --shortstat");
    let shows = has_patch || !(only_names || is_among(subcommand, "log whatchanged"));
    let access = if shows { Access::Reads } else { Access::Uses };
    let has_pattern = subcommand == "grep" && !options.has("-e -f");
    for operand in pathspecs(options.operands_from(usize::from(has_pattern))) {
        match operand.text.rfind(':') {
            Some(colon) => effects.touch(&operand.after(colon + 1), Access::Reads),
            None if looks_like_path(&operand.text) && !is_range(&operand.text) => {
                effects.touch(operand, access);
            }
            None => {}
        }
    }
    for lines in options.values("-L").filter(|_| subcommand == "log") {
        effects
            .touch_all(&lines.text.rfind(':').map(|colon| lines.after(colon + 1)), Access::Reads);
    }
}

fn is_range(operand: &str) -> bool {
    operand.contains("..") && !operand.split('/').any(|part| part == "..")
}

fn checkout(call: &Invocation<'_>, options: &Options, effects: &mut Effects) {
    // Without `--`, the first operand is a branch unless there is such a file.
    let is_file = |first: &Value| {
        let has_extension = || first.file_name().text.contains('.') && looks_like_path(&first.text);
        call.disk.exists(first).unwrap_or_else(has_extension)
    };
    let first_is_branch = || usize::from(!options.operands.first().is_some_and(is_file));
    let paths = options.operands_from(options.before_dashes.unwrap_or_else(first_is_branch));
    restore(call, paths, effects);
}

fn restore(call: &Invocation<'_>, paths: &[Value], effects: &mut Effects) {
    for path in pathspecs(paths) {
        effects.touch_tree(path, Access::Writes, call.disk.is_folder(path) != Some(false));
    }
}

/// `git stash --all` takes away the ignored files too, from all of the working tree.
fn stash_all(call: &Invocation<'_>, options: &Options, effects: &mut Effects) {
    let paths = match options.operands.first().map(|verb| verb.text.as_str()) {
        Some("push") => options.operands_from(1),
        Some("save") => &[],
        _ => options.operands_from(0),
    };
    let top = [call.disk.project().unwrap_or_else(|| Value::known("."))];
    for path in pathspecs(if paths.is_empty() { &top } else { paths }) {
        effects.remove_mildly(&path.clone().guessed(), true);
    }
}

/// Which files are untracked is not known, so the paths are guesses.
fn clean(options: &Options, effects: &mut Effects) {
    if options.has("-n --dry-run") {
        return;
    }
    let takes_ignored = options.has("-x -X");
    let is_recursive = options.has("-d") || !options.operands.is_empty();
    let here = [Value::known(".")];
    let paths = if options.operands.is_empty() { &here } else { options.operands.as_slice() };
    // Without the ignored files, what goes from all of the folder is only what is new.
    let is_here = |path: &Value| path.text.trim_end_matches('/') == ".";
    for path in pathspecs(paths).filter(|path| takes_ignored || !is_here(path)) {
        effects.remove_mildly(&path.clone().guessed(), is_recursive);
    }
}
