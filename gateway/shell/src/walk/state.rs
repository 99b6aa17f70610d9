//! What a shell remembers from one command to the next.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::places::Place;
use crate::limits::{MAX_FOLDERS, MAX_VARIABLES};
use crate::syntax::Stage;
use crate::value::Value;

/// The values that a variable is given when branches meet.
const MAX_MERGED_CHOICES: usize = 32;

/// The values that a variable may have. Each is a list, as it may be an array.
pub type Choices = Vec<Vec<Value>>;

#[derive(Clone, Default)]
pub struct State {
    /// The working folder is one of these. There are none where the script cannot get to.
    pub folders: Vec<Place>,
    /// For `cd -`.
    pub previous_folders: Rc<[Place]>,
    /// For `popd`.
    pub folder_stack: Vec<Rc<[Place]>>,
    pub names: Names,
    /// `$1` and so on, if they are known.
    pub positional: Option<Rc<[Value]>>,
    pub options: ShellOptions,
}

#[derive(Clone, Copy, Default)]
pub struct ShellOptions {
    /// `set -e`
    pub exits_on_failure: bool,
    /// `set -u`
    pub refuses_unset: bool,
    /// `set -x` or `set -v`
    pub traces: bool,
    /// `shopt -s dotglob`
    pub globs_hidden: bool,
}

/// Variables and functions. A copy shares them until one changes.
#[derive(Clone, Default)]
pub struct Names {
    variables: Rc<BTreeMap<Rc<str>, Rc<Choices>>>,
    functions: Rc<BTreeMap<Rc<str>, Rc<Stage>>>,
}

impl State {
    pub fn new(folder: Place) -> Self {
        Self { folders: vec![folder], ..Self::default() }
    }
}

impl Names {
    pub fn variable(&self, name: &str) -> Option<&Choices> {
        self.variables.get(name).map(Rc::as_ref)
    }

    /// A variable past the limit stays unknown.
    pub fn set(&mut self, name: &str, choices: Choices) {
        if self.variables.len() < MAX_VARIABLES || self.variables.contains_key(name) {
            Rc::make_mut(&mut self.variables).insert(name.into(), Rc::new(choices));
        }
    }

    /// Gives `name` the value that it has in `earlier`.
    pub fn restore(&mut self, name: &str, earlier: &Self) {
        let variables = Rc::make_mut(&mut self.variables);
        match earlier.variables.get(name) {
            Some(choices) => variables.insert(name.into(), choices.clone()),
            None => variables.remove(name),
        };
    }

    pub fn function(&self, name: &str) -> Option<Rc<Stage>> {
        self.functions.get(name).cloned()
    }

    /// A function past the limit is walked as one that is never called.
    pub fn define(&mut self, name: &str, body: Rc<Stage>) {
        if self.functions.len() < MAX_VARIABLES {
            Rc::make_mut(&mut self.functions).insert(name.into(), body);
        }
    }

    /// Takes in the names of another branch. Returns about how many bytes that has handled.
    pub fn merge(&mut self, other: &Self) -> usize {
        if !Rc::ptr_eq(&self.functions, &other.functions) {
            // A function that may not be defined must not hide the program of that name.
            Rc::make_mut(&mut self.functions).retain(|name, body| {
                other.functions.get(name).is_some_and(|theirs| Rc::ptr_eq(body, theirs))
            });
        }
        if Rc::ptr_eq(&self.variables, &other.variables) {
            return 0;
        }
        let variables = Rc::make_mut(&mut self.variables);
        let mut bytes = variables.len() * size_of::<usize>();
        for (name, theirs) in other.variables.iter() {
            let Some(ours) = variables.get_mut(name) else {
                if variables.len() < MAX_VARIABLES {
                    variables.insert(name.clone(), theirs.clone());
                }
                continue;
            };
            if Rc::ptr_eq(ours, theirs) {
                continue;
            }
            bytes += size_of_choices(ours) + size_of_choices(theirs);
            for choice in theirs.iter().take(MAX_MERGED_CHOICES) {
                if ours.len() < MAX_MERGED_CHOICES && !ours.contains(choice) {
                    Rc::make_mut(ours).push(choice.clone());
                }
            }
        }
        bytes
    }
}

pub fn size_of_choices(choices: &Choices) -> usize {
    choices.iter().map(|values| crate::value::size_of_values(values)).sum()
}

/// Adds `more` to the folders that a command may run in.
pub fn add_folders(folders: &mut Vec<Place>, more: &[Place]) {
    for folder in more {
        if let Some(same) = folders.iter_mut().find(|known| known.path == folder.path) {
            same.is_unlikely &= folder.is_unlikely;
        } else if folders.len() < MAX_FOLDERS {
            folders.push(folder.clone());
        }
    }
}
