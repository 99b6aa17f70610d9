//! Goes through a script as a shell would, and writes down each command instead of running it.
//!
//! Every branch is taken. Where branches meet, a variable may have the value from any of them, and
//! the working folder may be any of theirs. See [`State`].

mod builtins;
mod calls;
mod control;
mod folders;
mod parameters;
mod places;
mod redirects;
mod runs;
mod state;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use self::places::Place;
use self::state::State;
use crate::limits::{Budget, MAX_BYTES, MAX_NESTING};
use crate::paths::text_of;
use crate::removal::Bounds;
use crate::syntax::{self, Stage};
use crate::value::Stream;
use crate::{PathUse, Script, Surroundings, Unknown};

pub struct Walker<'a> {
    surroundings: Surroundings<'a>,
    bounds: Bounds,
    parsing: Budget,
    budget: Budget,
    depth: usize,
    script: Script,
    state: State,
    /// The programs that the current command is run through.
    wrappers: Vec<String>,
    /// What the script has itself put in files, by path.
    contents: BTreeMap<String, Stream>,
    made_folders: BTreeSet<String>,
    /// A program has run, so a folder that is missing now may be there by then.
    has_run_programs: bool,
    /// The files whose variables have been loaded with `source`.
    sourced: Vec<PathUse>,
    functions: Functions,
    process_substitutions: usize,
}

#[derive(Default)]
struct Functions {
    /// Every definition. Those never called are walked at the end.
    defined: Vec<Rc<Stage>>,
    called: BTreeSet<*const Stage>,
    running: Vec<*const Stage>,
}

/// How a command ends. The folders after its success are those of the [`State`].
#[derive(Default)]
struct Exit {
    output: Stream,
    /// The working folders after its failure: none if it cannot fail.
    on_failure: Vec<Place>,
}

impl<'a> Walker<'a> {
    pub fn new(surroundings: Surroundings<'a>) -> Self {
        let real = |path| text_of(&surroundings.files.real_path(path));
        let bounds = Bounds {
            project: surroundings.project.or(surroundings.cwd).map(real),
            home: surroundings.home.map(real),
        };
        Self {
            surroundings,
            bounds,
            parsing: Budget::default(),
            budget: Budget::default(),
            depth: 0,
            script: Script::default(),
            state: State::new(Place::start(surroundings.cwd)),
            wrappers: Vec::new(),
            contents: BTreeMap::new(),
            made_folders: BTreeSet::new(),
            has_run_programs: false,
            sourced: Vec::new(),
            functions: Functions::default(),
            process_substitutions: 0,
        }
    }

    pub fn finish(mut self, text: &str) -> Script {
        let start = (0..=MAX_BYTES.min(text.len())).rev().find_map(|end| text.get(..end));
        if text.len() > MAX_BYTES {
            self.reach_limit();
        }
        // A shell drops each NUL.
        let text = start.unwrap_or_default().replace('\0', "");
        let (list, unknown) = syntax::parse(&text, 0, &self.parsing);
        self.script.unknown.extend(unknown);
        let folders = self.state.folders.clone();
        let exit = self.list(&list, &Stream::default());
        self.resume(&exit, &folders);
        while let Some(body) = self.functions.defined.pop() {
            if !self.functions.called.contains(&Rc::as_ptr(&body)) {
                self.in_subshell(|walker| walker.call_function(&body, None, &Stream::UNKNOWN));
            }
        }
        if self.budget.is_spent() {
            self.reach_limit();
        }
        self.script
    }

    fn reach_limit(&mut self) {
        self.script.unknown.extend([Unknown::Syntax, Unknown::Limit]);
    }

    /// Every recursion of the walk passes through here.
    fn nested(&mut self, walk: impl FnOnce(&mut Self) -> Exit) -> Exit {
        if self.depth > MAX_NESTING || !self.budget.step(0) {
            self.reach_limit();
            return self.exit(Stream::UNKNOWN);
        }
        self.depth += 1;
        let exit = walk(self);
        self.depth -= 1;
        exit
    }

    /// The end of a command that may fail, and leaves the working folder alone.
    fn exit(&self, output: Stream) -> Exit {
        self.budget.spend(self.state.folders.iter().map(|folder| folder.path.len() / 8).sum());
        Exit { output, on_failure: self.state.folders.clone() }
    }

    fn in_subshell(&mut self, walk: impl FnOnce(&mut Self) -> Exit) -> Exit {
        let outer = self.state.clone();
        let output = walk(self).output;
        self.state = outer;
        self.exit(output)
    }

    fn through(&mut self, wrapper: &str, walk: impl FnOnce(&mut Self) -> Exit) -> Exit {
        self.wrappers.push(wrapper.into());
        let exit = walk(self);
        self.wrappers.pop();
        exit
    }
}
