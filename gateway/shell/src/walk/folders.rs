//! `cd`, `pushd` and `popd`.

use std::mem;
use std::rc::Rc;

use super::places::Place;
use super::state::add_folders;
use super::{Exit, Walker};
use crate::limits::MAX_FOLDERS;
use crate::programs::Disk;
use crate::value::Value;

impl Walker<'_> {
    /// Enters one of `targets`, which are several if a variable may have several values.
    pub(super) fn enter(&mut self, targets: &[Value]) -> Exit {
        let mut entered = Vec::new();
        let mut exit = Exit::default();
        for folder in &self.state.folders {
            for target in targets.iter().take(MAX_FOLDERS) {
                let place = self.place(target, folder).normalised();
                let is_there = match self.made_folders.contains(&place.path) {
                    true => Some(true),
                    false if !target.is_exact() => None,
                    false => {
                        place.on_disk().and_then(|path| self.surroundings.files.is_folder(path))
                    }
                };
                let is_plain = [".", "..", "/", "~"].contains(&target.text.as_str());
                if is_there != Some(true) && !is_plain {
                    let is_unlikely =
                        folder.is_unlikely || is_there.is_none() || self.has_run_programs;
                    add_folders(&mut exit.on_failure, &[Place { is_unlikely, ..folder.clone() }]);
                }
                add_folders(&mut entered, &[place]);
            }
        }
        self.state.previous_folders = mem::replace(&mut self.state.folders, entered).into();
        exit
    }

    pub(super) fn cd(&mut self, operands: &[Value]) -> Exit {
        match operands {
            [] => {
                let home = self.home();
                self.enter(&[home])
            }
            [back] if back.text == "-" => self.return_to(&self.state.previous_folders.clone()),
            _ => self.enter(operands),
        }
    }

    pub(super) fn pushd(&mut self, operands: &[Value]) -> Exit {
        let here = Rc::from(self.state.folders.as_slice());
        let exit = if operands.is_empty() { self.popd() } else { self.cd(operands) };
        if self.state.folder_stack.len() == MAX_FOLDERS {
            self.state.folder_stack.remove(0);
        }
        self.state.folder_stack.push(here);
        exit
    }

    pub(super) fn popd(&mut self) -> Exit {
        let folders = self.state.folder_stack.pop().unwrap_or_default();
        self.return_to(&folders)
    }

    fn return_to(&mut self, folders: &[Place]) -> Exit {
        if folders.is_empty() {
            // A client may keep its shell between commands, with a past that we have not seen.
            return self.enter(&[Value::unknown("$OLDPWD")]);
        }
        self.state.previous_folders =
            mem::replace(&mut self.state.folders, folders.to_vec()).into();
        Exit::default()
    }

    /// Notes that `path` and the folders above it are there from now on.
    pub(super) fn make_folder(&mut self, path: &Value) {
        const MAX_PARENTS: usize = 4;
        let Some(path) = self.absolute(path) else { return };
        let parents = path.text.rmatch_indices('/').filter_map(|(end, _)| path.text.get(..end));
        self.made_folders.extend(parents.take(MAX_PARENTS).map(String::from));
        self.made_folders.insert(path.text);
    }
}
