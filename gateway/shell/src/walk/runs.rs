//! What a program runs in turn: another command, or code.

use std::rc::Rc;

use super::places::Place;
use super::state::ShellOptions;
use super::{Exit, Walker};
use crate::programs::{self, Effects, Language, Run, Runnable, Scope};
use crate::syntax;
use crate::value::{Content, Stream, Value};
use crate::{Command, Hazard, Unknown};

impl Walker<'_> {
    /// Records `command`, and walks what it runs. A wrapper is not recorded itself: it hands its
    /// redirections and paths to the command within.
    pub(super) fn run_all(
        &mut self,
        effects: &Effects,
        input: &Stream,
        mut command: Command,
    ) -> Exit {
        let name = command.name.clone();
        let mut started = Vec::new();
        for run in &effects.runs {
            if let Runnable::Code(code, language) = &run.what {
                started.extend(self.inspect(code, *language, &mut command));
            }
        }
        let mut handed_on = None;
        if effects.is_wrapper && !effects.runs.is_empty() {
            command.unknown.remove(&Unknown::Argument);
            handed_on = Some(command);
        } else {
            self.record(command);
        }
        let mut exit = self.exit(Stream::default());
        for run in effects.runs.iter().chain(&started) {
            let input = if run.keeps_input { input } else { &Stream::UNKNOWN };
            let command = handed_on.take().unwrap_or_default();
            let next = self.through(&name, |walker| {
                walker.nested(|walker| walker.in_scope(run, input, command))
            });
            exit.output.append(next.output);
            exit.on_failure = next.on_failure;
        }
        exit
    }

    /// Notes what handing over `code` means for the command that does it. Returns the shell
    /// commands that code in another language starts.
    fn inspect(&mut self, code: &Stream, language: Language, command: &mut Command) -> Vec<Run> {
        let text = match &code.content {
            Content::Text(text) => Some(text),
            _ => None,
        };
        // Code that only has a downloaded value in it, such as a version, is no download.
        let is_opaque = text.is_none_or(|text| text.known_start().trim().is_empty());
        if code.is_download && is_opaque {
            self.script.hazards.insert(Hazard::DownloadToShell);
        }
        if language == Language::Other || text.is_none_or(|text| text.gap.is_some()) {
            command.unknown.insert(Unknown::Code);
        }
        let Some(text) = text.filter(|_| language == Language::Other) else { return Vec::new() };
        if !self.budget.step(text.text.len()) {
            return Vec::new();
        }
        let mut effects = programs::describe_code(text);
        for touch in &effects.touches {
            self.touch(touch, command);
        }
        self.note(&mut effects, command);
        effects.runs
    }

    fn in_scope(&mut self, run: &Run, input: &Stream, command: Command) -> Exit {
        if run.scope == Scope::Same {
            return self.perform(run, input, command);
        }
        let removal = Hazard::RemovalOutsideProject;
        let had_removal = self.script.hazards.contains(&removal);
        let exit = self.in_subshell(|walker| {
            if matches!(run.what, Runnable::Code(..)) {
                walker.state.options =
                    ShellOptions { traces: run.traces, ..ShellOptions::default() };
                walker.state.positional = None;
            }
            if run.scope != Scope::Child {
                walker.state.folders = vec![Place::unknown("$PWD")];
            }
            walker.perform(run, input, command)
        });
        // A container's files are thrown away with it.
        if run.scope == Scope::Container && !had_removal {
            self.script.hazards.remove(&removal);
        }
        exit
    }

    fn perform(&mut self, run: &Run, input: &Stream, command: Command) -> Exit {
        for (name, value) in &run.variables {
            self.set_variable(name, vec![vec![value.clone()]]);
        }
        match &run.what {
            Runnable::Words(words) => self.run(words, input, command),
            Runnable::Code(Stream { content: Content::Text(text), .. }, Language::Shell) => {
                if let Some(positional) = &run.positional {
                    self.state.positional = Some(Rc::from(positional.as_slice()));
                }
                self.shell_code(text, input)
            }
            Runnable::Code(..) => self.exit(Stream::UNKNOWN),
        }
    }

    pub(super) fn shell_code(&mut self, code: &Value, input: &Stream) -> Exit {
        // The substitution that gives all of the code has been walked already.
        if code.gap == Some(0..code.text.trim_end().len()) {
            return self.exit(Stream::UNKNOWN);
        }
        let (list, unknown) = syntax::parse(&code.text, self.depth, &self.parsing);
        if unknown.contains(&Unknown::Limit) {
            self.reach_limit();
        } else if !unknown.is_empty() {
            self.script.unknown.insert(Unknown::Code);
        }
        self.list(&list, input)
    }
}
