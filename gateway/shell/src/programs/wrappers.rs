//! Programs that only run another command.

use super::{Effects, Invocation, Options, Run, Scope, is_among};
use crate::syntax::name_length;
use crate::value::{Stream, Value};

struct Wrapper {
    names: &'static str,
    /// The subcommands that make it a wrapper. Empty if it always is one.
    subcommands: &'static str,
    /// The options that take a value, as [`Options`] reads them.
    options: &'static str,
    /// How many operands come before the command.
    skips: usize,
}

const fn plain(names: &'static str, options: &'static str, skips: usize) -> Wrapper {
    Wrapper { names, subcommands: "", options, skips }
}

const fn runner(names: &'static str, subcommands: &'static str, options: &'static str) -> Wrapper {
    Wrapper { names, subcommands, options, skips: 0 }
}

const UV_OPTIONS: &str = "-p --python --with --from --spec --group --only-group --extra --package \
    --project^ --directory --env-file^ --with-requirements< --index --with-editable^";
const WRAPPERS: &[Wrapper] = &[
    plain("sudo", "-u -g -p -C -D -h -R -T -U --user --group --prompt --chdir --host", 0),
    plain("doas pkexec run0", "-u -C --user", 0),
    plain("env cross-env", "-u --unset -C --chdir -S --split-string -P", 0),
    plain("command builtin noglob nohup setsid busybox toybox unbuffer chronic corepack", "", 0),
    plain("exec", "-a", 0),
    plain("time", "-f --format -o> --output>", 0),
    plain("nice ionice", "-n -c --adjustment", 0),
    plain("stdbuf", "-i -o -e", 0),
    plain("caffeinate", "-t -w", 0),
    plain("timeout gtimeout", "-s -k --signal --kill-after", 1),
    plain("taskset chrt", "", 1),
    plain("flock", "-w -E --timeout", 1),
    plain("watch", "-n --interval", 0),
    plain("strace ltrace", "-e -p -s -o>", 0),
    plain("xvfb-run", "-n -s -e> --server-args --server-num", 0),
    plain("sshpass", "-p -f^", 0),
    plain("dotenv env-cmd", "-e^ -f^ --file^ -v", 0),
    plain("npx bunx pnpx", "-p --package -c --call -w --workspace", 0),
    plain("uvx", UV_OPTIONS, 0),
    runner("uv pipx", "run", UV_OPTIONS),
    runner("poetry pipenv pdm hatch rye pixi", "run", "-e --environment"),
    runner("conda mamba micromamba", "run", "-n --name -p --prefix"),
    runner("npm pnpm yarn bun", "exec dlx x", "-p --package -c --call -w --workspace"),
    runner("bundle rbenv pyenv asdf", "exec", ""),
    runner("dotenvx op doppler", "run", "-f^ --env-file^ -p -c"),
];

/// False if the program is no wrapper.
pub fn describe(call: &Invocation<'_>, effects: &mut Effects) -> bool {
    let Some(wrapper) = WRAPPERS.iter().find(|wrapper| is_among(call.name, wrapper.names)) else {
        return false;
    };
    let mut args = call.args;
    if !wrapper.subcommands.is_empty()
        && !args.split_off_first().is_some_and(|first| is_among(&first.text, wrapper.subcommands))
    {
        return false;
    }
    let options = Options::parse_leading(args, wrapper.options);
    options.touch_files(effects);
    let mut words = options.operands_from(wrapper.skips);
    if call.name == "command" && options.has("-v -V") {
        effects.output = words.first().map(|name| Stream::text(name.clone().guessed()));
        return true;
    }
    let mut variables = Vec::new();
    while let Some((first, rest)) = words.split_first() {
        match first.split_once('=') {
            Some((name, value)) if name_length(name) == name.len() => {
                variables.push((name.to_owned(), value));
            }
            _ if ["-", "--"].contains(&first.text.as_str()) => {}
            _ if call.name == "dotenv" && first.text == "run" => {}
            _ => break,
        }
        words = rest;
    }
    let folder_options = if call.name == "env" { "-C --chdir" } else { "-D --chdir --directory" };
    effects.folders.extend(options.value(folder_options).cloned());
    match inner(call, &options, words, effects) {
        Some(run) => effects.runs.push(Run { variables, ..run }),
        None => effects.shows_variables = call.name == "env",
    }
    // A runner that loads a file of variables, only to print them, shows that file.
    if words.first().is_some_and(|program| is_among(&program.text, "env printenv")) {
        effects.touches.iter_mut().for_each(|touch| touch.access = crate::Access::Reads);
    }
    true
}

fn inner(
    call: &Invocation<'_>,
    options: &Options,
    words: &[Value],
    effects: &mut Effects,
) -> Option<Run> {
    let is_node_runner = is_among(call.name, "npx bunx pnpx npm pnpm yarn bun");
    let code_options = if is_node_runner { "-c --call" } else { "-S --split-string" };
    if let Some(code) = options.value(code_options) {
        return Some(Run::shell(Value::joined(&[std::slice::from_ref(code), words].concat(), " ")));
    }
    match words {
        [] if call.name == "sudo" && options.has("-s -i") => {
            Some(Run::words(vec![Value::known("sh")]))
        }
        [] => None,
        [option, code] if option.text == "-c" => Some(Run::shell(code.clone())),
        _ if call.name == "watch" => Some(Run::shell(Value::joined(words, " "))),
        [program, args @ ..] => {
            effects.is_wrapper = true;
            // A package may be named with its version.
            let version = program.text.rfind('@').filter(|at| is_node_runner && *at > 0);
            let program = program.slice(0..version.unwrap_or(program.text.len()));
            let is_builtin = is_among(call.name, "command builtin");
            let scope = if is_builtin { Scope::Same } else { Scope::Child };
            Some(Run::words([&[program], args].concat()).within(scope))
        }
    }
}
