//! Shells and interpreters: where their code comes from.

use super::hosts::{connect, url_of};
use super::{Effects, Invocation, Language, Options, Run, Scope, is_among, unknown};
use crate::value::{Content, Stream, Value};
use crate::{Access, Hazard};

fn is_input(file: &Value) -> bool {
    is_among(&file.text, "- /dev/stdin /dev/fd/0")
}

/// Runs the file that is the first of `operands`, or the input if there is none.
fn run_script(call: &Invocation<'_>, operands: &[Value], language: Language) -> Option<Run> {
    let args = operands.get(1..).unwrap_or_default();
    let run = match operands.first() {
        Some(file) if !is_input(file) => Run::code(call.disk.contents(file), language),
        _ if call.input.is_empty() => return None,
        _ => Run::code(call.input.clone(), language).without_input(),
    };
    Some(run.with_positional(args))
}

/// Reports a script that the text has not written itself, and what its arguments may name.
fn touch_script(call: &Invocation<'_>, operands: &[Value], access: Access, effects: &mut Effects) {
    let Some((file, args)) = operands.split_first() else { return };
    effects.touch(file, access);
    if !matches!(call.disk.contents(file).content, Content::Text(_)) {
        unknown::describe(&Invocation { args, ..*call }, effects);
    }
}

pub fn shell(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse_leading(call.args, "-o -O --rcfile^ --init-file^");
    options.touch_files(effects);
    let traces = options.has("-x -v --verbose");
    let run = if options.has("-c") {
        let code = options.operands.first().cloned();
        code.map(|code| Run::shell(code).with_positional(options.operands_from(2)))
    } else if options.has("-s") {
        run_script(call, &[], Language::Shell).map(|run| run.with_positional(&options.operands))
    } else {
        let access = if traces { Access::Reads } else { Access::Uses };
        touch_script(call, &options.operands, access, effects);
        run_script(call, &options.operands, Language::Shell)
    };
    if !options.has("-n") {
        effects.runs.extend(run.map(|run| Run { traces, ..run }));
    }
}

/// `eval`, and the others that take shell code as an argument.
pub fn evaluator(call: &Invocation<'_>, effects: &mut Effects) {
    let run = match call.name {
        "trap" => {
            let operands = Options::parse_leading(call.args, "").operands;
            operands.into_iter().next().filter(|code| code.text != "-").map(Run::shell)
        }
        "su" | "script" => {
            let options = Options::parse(call.args, "-c --command -s --shell");
            let code = options.value("-c --command").cloned().map(Run::shell);
            code.or_else(|| run_script(call, &[], Language::Shell))
        }
        "eval" => {
            let words = call.args.split_first().filter(|(first, _)| first.text == "--");
            let code = Value::joined(words.map_or(call.args, |(_, rest)| rest), " ");
            Some(Run::shell(code).within(Scope::Same))
        }
        _ if call.args.is_empty() && call.input.is_download => {
            run_script(call, &[], Language::Other)
        }
        _ => return unknown::describe(call, effects),
    };
    effects.runs.extend(run);
}

/// PowerShell's and cmd's simple commands read much like a POSIX shell's.
pub fn windows_shell(call: &Invocation<'_>, effects: &mut Effects) {
    let is_command = |arg: &Value| is_among(&arg.text.to_ascii_lowercase(), "-c -command /c");
    match call.args.splitn(2, is_command).nth(1) {
        Some(code) => effects.runs.push(Run::shell(Value::joined(code, " "))),
        None => unknown::describe(call, effects),
    }
    effects.unknown.insert(crate::Unknown::Code);
}

pub fn interpreter(call: &Invocation<'_>, effects: &mut Effects) {
    // The options that give code, and the others that take a value.
    let (inline, other) = match call.name {
        "python" | "pypy" | "py" => return python(call, effects),
        "perl" | "ruby" => ("-e -E", "-I -M -r -F"),
        "php" => ("-r", "-d -c -S -t"),
        "lua" | "rscript" | "osascript" => ("-e", "-l"),
        _ => {
            ("-e --eval -p --print -pe", "-r --require --import --loader --env-file^ --input-type")
        }
    };
    let mut args = call.args;
    let subcommand = args.first().filter(|_| call.name == "deno").map(|first| first.text.as_str());
    if subcommand.is_some_and(|subcommand| is_among(subcommand, "run eval")) {
        args.split_off_first();
    }
    // The suffix of `-i.bak` holds no further options.
    let args = Vec::from_iter(args.iter().map(|arg| match arg.text.find("i.") {
        Some(at) if arg.text.starts_with('-') && at <= 3 => arg.slice(0..at + 1),
        _ => arg.clone(),
    }));
    let options = Options::parse_leading(&args, &format!("{inline} {other}"));
    options.touch_files(effects);
    let mut code = Vec::from_iter(options.values(inline).cloned());
    if subcommand == Some("eval") {
        code.extend(options.operands.first().cloned());
    }
    if subcommand == Some("run")
        && let Some(url) = options.operands.first().and_then(url_of)
    {
        connect(effects, &url, &[], false);
        effects.hazards.insert(Hazard::DownloadToShell);
        return;
    }
    if code.is_empty() {
        return script(call, &options.operands, effects);
    }
    run_inline(call, Value::joined(&code, "\n"), effects);
    match call.name {
        "perl" | "ruby" if options.has("-i") => {
            effects.touch_all(&options.operands, Access::Writes)
        }
        _ => unknown::describe(&Invocation { args: &options.operands, ..*call }, effects),
    }
}

fn python(call: &Invocation<'_>, effects: &mut Effects) {
    // All that follows the module or the code is theirs.
    let ends_options = |arg: &Value| is_among(&arg.text, "-m -c");
    let end = call.args.iter().position(ends_options).map_or(usize::MAX, |at| at + 2);
    let (own, rest) = call.args.split_at(end.min(call.args.len()));
    let options = Options::parse_leading(own, "-c -m -W -X");
    let operands = [&options.operands, rest].concat();
    if let Some(code) = options.value("-c") {
        run_inline(call, code.clone(), effects);
        unknown::describe(&Invocation { args: &operands, ..*call }, effects);
    } else if let Some(module) = options.value("-m") {
        match module.text.as_str() {
            "venv" | "virtualenv" => {
                effects
                    .touch_all(&Options::parse(&operands, "--prompt -p").operands, Access::Writes);
            }
            name => unknown::describe(&Invocation { name, args: &operands, ..*call }, effects),
        }
    } else {
        script(call, &operands, effects);
    }
}

fn script(call: &Invocation<'_>, operands: &[Value], effects: &mut Effects) {
    touch_script(call, operands, Access::Uses, effects);
    effects.runs.extend(run_script(call, operands, Language::Other));
}

fn run_inline(call: &Invocation<'_>, code: Value, effects: &mut Effects) {
    let evaluates = code.text.match_indices('(').any(|(at, _)| {
        let before = code.text.get(..at).unwrap_or_default();
        let name = before.strip_suffix("exec").or_else(|| before.strip_suffix("eval"));
        // `regex.exec(…)` and `literal_eval(…)` run nothing.
        name.is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphanumeric() || "._".contains(c)))
    });
    if evaluates && call.input.is_download {
        effects.hazards.insert(Hazard::DownloadToShell);
    }
    effects.runs.push(Run::code(Stream::text(code), Language::Other));
}
