//! Simple commands: calls of functions and of programs.

use std::mem;
use std::rc::Rc;

use super::{Exit, Walker};
use crate::limits::MAX_PATH_BYTES;
use crate::programs::{self, Disk, Effects, Invocation, Language, Run, Touch};
use crate::syntax::{Simple, Stage};
use crate::value::{Content, Stream, Value, size_of_values};
use crate::{Access, Command, Hazard, PathUse, Unknown};

impl Walker<'_> {
    /// `command` holds the redirections.
    pub(super) fn simple(&mut self, simple: &Simple, input: &Stream, mut command: Command) -> Exit {
        let mut words = self.arguments(&simple.words, input);
        let outer = self.state.names.clone();
        for assignment in &simple.assignments {
            self.assign(assignment, input);
        }
        words.extend(simple.declarations.iter().map(|declared| self.assign(declared, input)));
        let Some((program, args)) = words.split_first() else {
            // `$(< file)` is the file's contents.
            let is_reading = command.redirections.iter().any(|it| it.operator == "<");
            if !command.redirections.is_empty() {
                self.record(command);
            }
            self.budget.spend(input.size());
            return self.exit(if is_reading { input.clone() } else { Stream::default() });
        };
        let exit = match self.state.names.function(&program.text) {
            Some(body) => {
                self.name_command(program, args, &mut command);
                self.record(command);
                self.call_function(&body, Some(args.into()), input)
            }
            None => self.run(&words, input, command),
        };
        for assignment in &simple.assignments {
            self.state.names.restore(&assignment.name, &outer);
        }
        exit
    }

    pub(super) fn call_function(
        &mut self,
        body: &Rc<Stage>,
        args: Option<Rc<[Value]>>,
        input: &Stream,
    ) -> Exit {
        let id = Rc::as_ptr(body);
        if self.functions.running.contains(&id) {
            self.script.unknown.insert(Unknown::Code);
            return self.exit(Stream::UNKNOWN);
        }
        if !self.functions.called.insert(id) && self.budget.is_nearly_spent() {
            self.reach_limit();
            return self.exit(Stream::UNKNOWN);
        }
        self.functions.running.push(id);
        let outer = mem::replace(&mut self.state.positional, args);
        let exit = self.nested(|walker| walker.stage(body, input));
        self.state.positional = outer;
        self.functions.running.pop();
        exit
    }

    fn name_command(&self, program: &Value, args: &[Value], command: &mut Command) {
        let name = program.file_name();
        command.name = if name.gap.is_some() { String::new() } else { name.text };
        command.args = args.iter().map(|arg| arg.text.clone()).collect();
        if !program.is_exact() {
            command.unknown.insert(Unknown::Program);
        }
        if !args.iter().all(Value::is_exact) {
            command.unknown.insert(Unknown::Argument);
        }
    }

    pub(super) fn record(&mut self, mut command: Command) {
        self.budget.spend(self.wrappers.iter().map(|name| name.len() + size_of::<String>()).sum());
        command.wrappers.clone_from(&self.wrappers);
        command.paths.dedup();
        self.script.unknown.extend(&command.unknown);
        self.script.commands.push(command);
    }

    /// Runs a builtin or a program. `command` holds what its redirections and wrappers touch.
    pub(super) fn run(&mut self, words: &[Value], input: &Stream, mut command: Command) -> Exit {
        let Some((program, args)) = words.split_first() else { return Exit::default() };
        self.budget.spend(size_of_values(words));
        self.name_command(program, args, &mut command);
        if program.marks.is_download
            && program.file_name().begins_unknown()
            && program.begins_unknown()
        {
            self.script.hazards.insert(Hazard::DownloadToShell);
        }
        // `$SUDO rm …` is `rm …` when the variable is empty or names a wrapper.
        let is_prefix = program.gap == Some(0..program.text.len())
            && args.first().is_some_and(|next| programs::is_known(&next.file_name().text));
        if is_prefix {
            return self.through(&program.text, |walker| {
                walker.nested(|walker| walker.run(args, input, command))
            });
        }
        if let Some(exit) = self.builtin(args, input, &mut command) {
            self.record(command);
            return exit;
        }
        // A program may join one of its arguments to each of the others, as `cp` does its target.
        let longest = args.iter().map(|arg| arg.text.len().min(MAX_PATH_BYTES)).max();
        if !self.budget.step(args.len() * longest.unwrap_or_default() / 2) {
            self.record(command);
            return self.exit(Stream::UNKNOWN);
        }
        let name = programs::canonical_name(&command.name);
        let mut effects = programs::describe(&Invocation { name: &name, args, input, disk: self });
        self.budget.spend(effects.size());
        if program.text.contains('/') {
            self.touch(&Touch::new(program, Access::Uses), &mut command);
            let saved = self.contents(program);
            if saved.is_download || matches!(saved.content, Content::Text(_)) {
                let language = Language::of_script(&saved);
                effects.runs.push(Run::code(saved, language).with_positional(args));
            }
        }
        self.apply(effects, input, command)
    }

    fn apply(&mut self, mut effects: Effects, input: &Stream, mut command: Command) -> Exit {
        let outer_folders = (!effects.folders.is_empty()).then(|| self.state.clone());
        for folder in &effects.folders {
            self.touch(&Touch::new(folder, Access::Uses), &mut command);
            self.enter(std::slice::from_ref(folder));
        }
        let mut reads_download = input.is_download;
        for touch in &effects.touches {
            self.touch(touch, &mut command);
            reads_download |=
                touch.access == Access::Reads && self.contents(&touch.path).is_download;
        }
        self.note(&mut effects, &mut command);
        let mut output = effects.output.take();
        let mut exit = self.run_all(&effects, input, command);
        if effects.runs.is_empty() {
            output.get_or_insert(Stream::UNKNOWN);
        }
        if let Some(output) = output {
            exit.output = output;
        }
        // What a program makes of a download, as `gunzip` does, is a download too.
        let is_filter = matches!(exit.output.content, Content::Unknown);
        exit.output.is_download |= is_filter && reads_download;
        if let Some(outer) = outer_folders {
            self.state = outer;
            return self.exit(exit.output);
        }
        exit
    }

    /// Takes in all of `effects` that is neither a path nor something to run.
    pub(super) fn note(&mut self, effects: &mut Effects, command: &mut Command) {
        command.connections.append(&mut effects.connections);
        command.unknown.append(&mut effects.unknown);
        self.script.hazards.append(&mut effects.hazards);
        for (file, content) in mem::take(&mut effects.saves) {
            self.save(&file, content);
        }
        for folder in &effects.made_folders {
            self.make_folder(folder);
        }
        if effects.shows_variables {
            self.show_sourced(command);
        }
        self.has_run_programs |= effects.output.as_ref().is_none_or(Stream::is_empty);
    }

    /// Showing the variables shows what the files that they were loaded from hold.
    pub(super) fn show_sourced(&mut self, command: &mut Command) {
        for file in &self.sourced {
            if self.budget.step(file.path.len()) {
                command.paths.push(PathUse { access: Access::Reads, ..file.clone() });
            }
        }
    }
}
