//! What a program is found to do.

use std::collections::BTreeSet;

use crate::value::{Content, Stream, Value, size_of_values};
use crate::{Access, Connection, Hazard, Unknown};

#[derive(Default)]
pub struct Effects {
    /// The folders that it enters first, one after the other, as with `git -C`.
    pub folders: Vec<Value>,
    pub touches: Vec<Touch>,
    pub connections: Vec<Connection>,
    pub unknown: BTreeSet<Unknown>,
    pub hazards: BTreeSet<Hazard>,
    pub runs: Vec<Run>,
    /// All that it does is to run another command.
    pub is_wrapper: bool,
    /// `None` if it prints what its `runs` print, or otherwise something unknown.
    pub output: Option<Stream>,
    /// The files that it fills, with their contents.
    pub saves: Vec<(Value, Stream)>,
    pub made_folders: Vec<Value>,
    /// It prints variables that may be secret.
    pub shows_variables: bool,
}

pub struct Touch {
    pub path: Value,
    pub access: Access,
    pub is_recursive: bool,
    /// What it removes is kept elsewhere, or is only what git does not track.
    pub is_mild: bool,
}

impl Touch {
    pub fn new(path: &Value, access: Access) -> Self {
        Self { path: path.clone(), access, is_recursive: false, is_mild: false }
    }

    /// Whether it deletes a tree.
    pub fn is_sweeping(&self) -> bool {
        let is_tree = self.is_recursive || self.path.marks.is_found;
        self.access == Access::Removes && is_tree && !self.is_mild
    }
}

impl Effects {
    pub fn touch(&mut self, path: &Value, access: Access) {
        self.touch_tree(path, access, false);
    }

    /// A `-` is the standard input or output, and is left out.
    pub fn touch_tree(&mut self, path: &Value, access: Access, is_recursive: bool) {
        if path.text != "-" {
            self.touches.push(Touch { is_recursive, ..Touch::new(path, access) });
        }
    }

    pub fn touch_all<'a>(&mut self, paths: impl IntoIterator<Item = &'a Value>, access: Access) {
        paths.into_iter().for_each(|path| self.touch(path, access));
    }

    pub fn remove_mildly(&mut self, path: &Value, is_recursive: bool) {
        self.touches.push(Touch {
            is_recursive,
            is_mild: true,
            ..Touch::new(path, Access::Removes)
        });
    }

    /// About the memory that has been taken for what may be larger than the arguments.
    pub fn size(&self) -> usize {
        let runs = self.runs.iter().map(|run| match &run.what {
            Runnable::Words(words) => size_of_values(words),
            Runnable::Code(code, _) => code.size(),
        });
        let saves = self.saves.iter().map(|(_, content)| content.size());
        let texts = self.connections.iter().flat_map(|it| &it.texts).map(String::len);
        runs.chain(saves).chain(texts).chain(self.output.as_ref().map(Stream::size)).sum()
    }
}

/// Something that a program runs in turn.
pub struct Run {
    pub what: Runnable,
    pub scope: Scope,
    pub variables: Vec<(String, Value)>,
    pub positional: Option<Vec<Value>>,
    /// It reads the input of the program that runs it.
    pub keeps_input: bool,
    /// A shell prints each command, as with `-x`.
    pub traces: bool,
}

pub enum Runnable {
    Words(Vec<Value>),
    Code(Stream, Language),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Shell,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// In the shell itself, so that its `cd` lasts.
    Same,
    Child,
    /// On another machine.
    Remote,
    Container,
}

impl Run {
    fn new(what: Runnable) -> Self {
        Self {
            what,
            scope: Scope::Child,
            variables: Vec::new(),
            positional: None,
            keeps_input: true,
            traces: false,
        }
    }

    pub fn words(words: Vec<Value>) -> Self {
        Self::new(Runnable::Words(words))
    }

    pub fn code(code: Stream, language: Language) -> Self {
        Self::new(Runnable::Code(code, language))
    }

    pub fn shell(code: Value) -> Self {
        Self::code(Stream::text(code), Language::Shell)
    }

    pub fn with_positional(self, args: &[Value]) -> Self {
        Self { positional: Some(args.to_vec()), ..self }
    }

    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub fn without_input(self) -> Self {
        Self { keeps_input: false, ..self }
    }
}

impl Language {
    /// Of a file that is run by its path.
    pub fn of_script(script: &Stream) -> Self {
        let Content::Text(text) = &script.content else { return Self::Shell };
        let first_line = text.text.lines().next().filter(|line| line.starts_with("#!"));
        match first_line {
            Some(line) if !line.split(' ').any(|word| word.ends_with("sh")) => Self::Other,
            _ => Self::Shell,
        }
    }
}
