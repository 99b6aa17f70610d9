//! The builtins that change the shell's own state.

use super::{Exit, Walker};
use crate::programs::{Disk, Options, Touch};
use crate::syntax::name_length;
use crate::value::{Content, Stream, Value};
use crate::{Access, Command, Hazard, Unknown};

impl Walker<'_> {
    /// `None` if `command` is no such builtin.
    pub(super) fn builtin(
        &mut self,
        args: &[Value],
        input: &Stream,
        command: &mut Command,
    ) -> Option<Exit> {
        let name = command.name.clone();
        match name.as_str() {
            "cd" | "pushd" => {
                let folders = Options::parse(args, "").operands;
                for folder in folders.iter().filter(|folder| folder.text != "-") {
                    self.touch(&Touch::new(folder, Access::Uses), command);
                }
                return Some(if name == "cd" { self.cd(&folders) } else { self.pushd(&folders) });
            }
            "popd" => return Some(self.popd()),
            "exit" => {
                self.state.folders.clear();
                return Some(Exit::default());
            }
            "true" | ":" => return Some(Exit::default()),
            "pwd" => {
                let here = self.absolute(&Value::known("."));
                return Some(self.exit(here.map_or(Stream::UNKNOWN, Stream::text)));
            }
            "source" | "." => return Some(self.source(args, input, command)),
            "set" => self.set(args, command),
            "shopt" if args.iter().any(|arg| arg.text == "dotglob") => {
                self.state.options.globs_hidden = args.iter().any(|arg| arg.text == "-s");
            }
            "shift" => {
                let count = args.first().map_or(Some(1), |count| count.text.parse().ok());
                let positional = self.state.positional.take();
                self.budget.spend(positional.as_deref().map_or(0, crate::value::size_of_values));
                self.state.positional =
                    positional.zip(count).and_then(|(all, count)| Some(all.get(count..)?.into()));
            }
            "unset" => {
                for name in Options::parse(args, "").operands {
                    self.set_variable(&name.text, vec![Vec::new()]);
                }
            }
            "read" | "mapfile" | "readarray" => self.read(name == "read", args, input),
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                let options = Options::parse(args, "");
                if options.has("-p") || (options.operands.is_empty() && !options.has("-f -F")) {
                    self.show_sourced(command);
                }
            }
            _ => return None,
        }
        Some(self.exit(Stream::default()))
    }

    fn source(&mut self, args: &[Value], input: &Stream, command: &mut Command) -> Exit {
        let Some(file) = args.iter().find(|arg| arg.text != "--") else { return Exit::default() };
        let first = command.paths.len();
        let access = if self.state.options.traces { Access::Reads } else { Access::Uses };
        self.touch(&Touch::new(file, access), command);
        self.sourced.extend(command.paths.iter().skip(first).cloned());
        let is_input = ["/dev/stdin", "/dev/fd/0"].contains(&file.text.as_str());
        let code = if is_input { input.clone() } else { self.contents(file) };
        self.budget.spend(code.size());
        if code.is_download {
            self.script.hazards.insert(Hazard::DownloadToShell);
        }
        let Content::Text(code) = &code.content else {
            command.unknown.insert(Unknown::Code);
            return self.exit(Stream::UNKNOWN);
        };
        self.through("source", |walker| walker.shell_code(code, &Stream::UNKNOWN))
    }

    fn set(&mut self, args: &[Value], command: &mut Command) {
        let mut rest = args;
        while let Some((option, after)) = rest.split_first() {
            let Some(letters) = option.text.strip_prefix(['-', '+']) else { break };
            rest = after;
            if letters == "-" {
                self.state.positional = Some(rest.into());
                break;
            }
            let long = if letters.ends_with('o') { rest.split_off_first() } else { None };
            let has = |letter, name| {
                letters.contains(letter) || long.is_some_and(|long: &Value| long.text == name)
            };
            let options = &mut self.state.options;
            for (is_named, setting) in [
                (has('e', "errexit"), &mut options.exits_on_failure),
                (has('u', "nounset"), &mut options.refuses_unset),
                (has('x', "xtrace") || has('v', "verbose"), &mut options.traces),
            ] {
                if is_named {
                    *setting = option.text.starts_with('-');
                }
            }
        }
        if !rest.is_empty() {
            self.state.positional = Some(rest.into());
        }
        if args.is_empty() || self.state.options.traces {
            self.show_sourced(command);
        }
    }

    /// `read` gives its variable any one line of the input, and `mapfile` all of them.
    fn read(&mut self, takes_one: bool, args: &[Value], input: &Stream) {
        let valued = if takes_one { "-d -i -n -N -p -t -u" } else { "-d -n -O -s -u -C -c" };
        let names = Options::parse(args, valued).operands;
        self.budget.spend(input.size());
        let lines = input.items(|c| c == '\n' || c == '\0').filter(|lines| !lines.is_empty());
        match (names.as_slice(), lines) {
            ([name], Some(lines)) if takes_one => {
                self.set_variable(&name.text, lines.into_iter().map(|line| vec![line]).collect());
            }
            ([name], Some(lines)) => self.set_variable(&name.text, vec![lines]),
            _ => {
                for name in names.iter().filter(|name| name_length(&name.text) > 0) {
                    let mut value = Value::unknown(&format!("${}", name.text));
                    value.marks.is_never_empty = true;
                    value.marks.is_download = input.is_download;
                    self.set_variable(&name.text, vec![vec![value]]);
                }
            }
        }
    }
}
