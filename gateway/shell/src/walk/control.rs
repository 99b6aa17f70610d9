//! Lists, pipelines, branches and loops.

use std::mem;

use super::places::Place;
use super::state::{Names, add_folders};
use super::{Exit, Walker};
use crate::Command;
use crate::syntax::{Chain, Connector, List, Node, Pipeline, Stage, Word};
use crate::value::{Stream, Value};

/// A loop is walked once for each of this many values, and once more for all the rest together.
const MAX_ROUNDS: usize = 128;

/// The ends of the branches walked so far.
#[derive(Default)]
struct Branches {
    exit: Exit,
    folders: Vec<Place>,
    names: Option<Names>,
}

impl Walker<'_> {
    pub(super) fn list(&mut self, list: &List, input: &Stream) -> Exit {
        self.nested(|walker| {
            let mut exit = Exit::default();
            let mut before = walker.state.folders.clone();
            for chain in list {
                walker.resume(&exit, &before);
                before.clone_from(&walker.state.folders);
                let next = match chain.is_background {
                    true => walker.in_subshell(|walker| walker.chain(chain, input)),
                    false => walker.chain(chain, input),
                };
                exit.output.append(next.output);
                exit.on_failure = next.on_failure;
            }
            exit
        })
    }

    /// Goes on whether a command has succeeded or failed. What cannot be reached is walked too, as
    /// if in the folders from `before`.
    pub(super) fn resume(&mut self, exit: &Exit, before: &[Place]) {
        if !self.state.options.exits_on_failure || self.state.folders.is_empty() {
            add_folders(&mut self.state.folders, &exit.on_failure);
        }
        if self.state.folders.is_empty() {
            self.state.folders = before.to_vec();
        }
    }

    fn chain(&mut self, chain: &Chain, input: &Stream) -> Exit {
        let before = self.state.folders.clone();
        let mut exit = self.pipeline(&chain.first, input);
        if chain.rest.is_empty() {
            return exit;
        }
        let mut names = self.state.names.clone();
        for (connector, pipeline) in &chain.rest {
            // `a || b` is `a && b` with success and failure exchanged.
            let is_or = *connector == Connector::Or;
            if is_or {
                mem::swap(&mut self.state.folders, &mut exit.on_failure);
                self.budget.spend(names.merge(&self.state.names));
            }
            let is_reachable = !self.state.folders.is_empty();
            if !is_reachable {
                self.state.folders.clone_from(&before);
            }
            let mut next = self.pipeline(pipeline, input);
            if !is_reachable {
                self.state.folders.clear();
                next.on_failure.clear();
            }
            if is_or {
                add_folders(&mut self.state.folders, &exit.on_failure);
                exit.on_failure.clear();
                self.budget.spend(self.state.names.merge(&names));
            }
            add_folders(&mut exit.on_failure, &next.on_failure);
            match is_or && !exit.output.is_empty() && !next.output.is_empty() {
                true => exit
                    .output
                    .append(Stream { is_download: next.output.is_download, ..Stream::UNKNOWN }),
                false => exit.output.append(next.output),
            }
        }
        self.budget.spend(self.state.names.merge(&names));
        exit
    }

    fn pipeline(&mut self, pipeline: &Pipeline, input: &Stream) -> Exit {
        let mut exit = match pipeline.is_timed {
            true => self.through("time", |walker| walker.stages(&pipeline.stages, input)),
            false => self.stages(&pipeline.stages, input),
        };
        if pipeline.is_negated {
            mem::swap(&mut self.state.folders, &mut exit.on_failure);
        }
        exit
    }

    fn stages(&mut self, stages: &[Stage], input: &Stream) -> Exit {
        if let [only] = stages {
            return self.stage(only, input);
        }
        let mut piped = None;
        for stage in stages {
            let input = piped.as_ref().unwrap_or(input);
            piped = Some(self.in_subshell(|walker| walker.stage(stage, input)).output);
        }
        self.exit(piped.unwrap_or_default())
    }

    pub(super) fn stage(&mut self, stage: &Stage, input: &Stream) -> Exit {
        if !self.budget.step(0) {
            return self.exit(Stream::UNKNOWN);
        }
        let mut command = Command::default();
        let redirected = self.redirect(&stage.redirects, input, &mut command);
        let input = redirected.input.as_ref().unwrap_or(input);
        let mut exit = self.node(&stage.node, input, command);
        self.deliver(&redirected, &mut exit.output);
        exit
    }

    /// `command` holds the node's redirections.
    fn node(&mut self, node: &Node, input: &Stream, mut command: Command) -> Exit {
        if let Node::Simple(simple) = node {
            return self.simple(simple, input, command);
        }
        if !command.redirections.is_empty() {
            self.record(mem::take(&mut command));
        }
        match node {
            Node::Subshell(list) => self.in_subshell(|walker| walker.list(list, input)),
            Node::Group(list) => self.list(list, input),
            Node::If(branches, otherwise) => self.conditional(branches, otherwise, input),
            Node::While(condition, body) => {
                self.step_through(condition, input);
                self.optional(body, input)
            }
            Node::For { name, words, body } => self.for_loop(name, words.as_deref(), body, input),
            Node::Case(subject, arms) => self.case(subject, arms, input),
            Node::Test(words) => {
                let words = Vec::from_iter(words.iter().flat_map(|word| self.scalar(word, input)));
                self.run(&[vec![Value::known("[[")], words].concat(), input, command)
            }
            Node::Arithmetic(expression, body) => {
                self.arithmetic(expression, input);
                self.optional(body, input)
            }
            Node::Function(name, body) => {
                self.functions.defined.push(body.clone());
                self.state.names.define(name, body.clone());
                Exit::default()
            }
            Node::Simple(_) => Exit::default(),
        }
    }

    /// Walks `list`, and goes on however it ends.
    fn step_through(&mut self, list: &List, input: &Stream) -> Stream {
        let before = self.state.folders.clone();
        let exit = self.list(list, input);
        self.resume(&exit, &before);
        exit.output
    }

    /// Walks the body of a loop that may run any number of times.
    fn optional(&mut self, body: &List, input: &Stream) -> Exit {
        let folders = self.state.folders.clone();
        let names = self.state.names.clone();
        let mut output = self.step_through(body, input);
        add_folders(&mut self.state.folders, &folders);
        self.budget.spend(self.state.names.merge(&names));
        if !output.is_empty() {
            output.append(Stream::UNKNOWN);
        }
        self.exit(output)
    }

    fn for_loop(
        &mut self,
        name: &str,
        words: Option<&[Word]>,
        body: &List,
        input: &Stream,
    ) -> Exit {
        let values = match (words, &self.state.positional) {
            (Some(words), _) => self.arguments(words, input),
            (None, Some(positional)) => positional.to_vec(),
            (None, None) => Vec::new(),
        };
        let mut values = values.into_iter().map(|mut value| {
            value.marks.is_never_empty = true;
            // The body may pick among the values.
            value.marks.is_whole_folder = false;
            vec![value]
        });
        if values.len() == 0 {
            self.forget(name);
            return self.optional(body, input);
        }
        let mut output = Stream::default();
        let mut rounds = 0;
        while values.len() > 0 {
            let is_single =
                rounds < MAX_ROUNDS && self.budget.has_room() && self.parsing.has_room();
            let count = if is_single { 1 } else { values.len() };
            self.set_variable(name, values.by_ref().take(count).collect());
            output.append(self.step_through(body, input));
            rounds += 1;
        }
        self.exit(output)
    }

    fn conditional(&mut self, branches: &[(List, List)], otherwise: &List, input: &Stream) -> Exit {
        let before = self.state.folders.clone();
        let mut ends = Branches::default();
        for (condition, body) in branches {
            if self.state.folders.is_empty() {
                self.state.folders.clone_from(&before);
            }
            let tested = self.list(condition, input);
            self.branch(body, input, &before, &mut ends);
            self.state.folders = tested.on_failure;
        }
        self.branch(otherwise, input, &before, &mut ends);
        self.join(ends)
    }

    fn case(&mut self, subject: &Word, arms: &[(Vec<Word>, List)], input: &Stream) -> Exit {
        self.scalar(subject, input);
        let before = self.state.folders.clone();
        let mut ends = Branches::default();
        for (patterns, body) in arms {
            for pattern in patterns {
                self.scalar(pattern, input);
            }
            self.branch(body, input, &before, &mut ends);
            self.state.folders.clone_from(&before);
        }
        self.branch(&List::new(), input, &before, &mut ends);
        self.join(ends)
    }

    /// Walks one branch, and puts the variables back for the next.
    fn branch(&mut self, body: &List, input: &Stream, before: &[Place], ends: &mut Branches) {
        let is_reachable = !self.state.folders.is_empty();
        if !is_reachable {
            self.state.folders = before.to_vec();
        }
        let names = self.state.names.clone();
        let exit = self.list(body, input);
        let names = mem::replace(&mut self.state.names, names);
        match &mut ends.names {
            Some(merged) => self.budget.spend(merged.merge(&names)),
            None => ends.names = Some(names),
        }
        if is_reachable {
            add_folders(&mut ends.folders, &self.state.folders);
            add_folders(&mut ends.exit.on_failure, &exit.on_failure);
        }
        if !exit.output.is_empty() {
            ends.exit
                .output
                .append(Stream { is_download: exit.output.is_download, ..Stream::UNKNOWN });
        }
    }

    fn join(&mut self, ends: Branches) -> Exit {
        self.state.folders = ends.folders;
        if let Some(names) = ends.names {
            self.state.names = names;
        }
        ends.exit
    }
}
