//! Where an operand lies, and what is on the disk there.

use std::path::Path;

use super::Walker;
use crate::limits::MAX_PATH_BYTES;
use crate::paths::{is_disk, is_stream, normalise, text_of};
use crate::programs::{Disk, Touch};
use crate::removal::{Removal, is_root_when_empty};
use crate::value::{Stream, Value};
use crate::{Access, Command, Hazard, PathUse, Unknown};

/// A path, joined to a working folder.
#[derive(Clone, Default)]
pub struct Place {
    pub path: String,
    pub is_exact: bool,
    pub is_pattern: bool,
    /// It begins with something unknown, and so may be anywhere.
    pub is_adrift: bool,
    /// It holds only if a `cd` has failed that is likely to succeed.
    pub is_unlikely: bool,
}

impl Place {
    pub fn start(cwd: Option<&Path>) -> Self {
        let path = cwd.map_or_else(|| ".".into(), text_of);
        Self { path, is_exact: cwd.is_some(), ..Self::default() }
    }

    pub fn unknown(written: &str) -> Self {
        Self { path: written.into(), is_adrift: true, ..Self::default() }
    }

    pub fn to_value(&self) -> Value {
        let mut value =
            if self.is_adrift { Value::unknown(&self.path) } else { Value::known(&self.path) };
        value.marks.is_guess = !self.is_exact;
        value.marks.is_pattern = self.is_pattern;
        value.marks.is_never_empty = true;
        value
    }

    pub fn normalised(mut self) -> Self {
        self.path = normalise(&self.path);
        if self.path.len() > MAX_PATH_BYTES {
            return Self::unknown("$PWD");
        }
        self
    }

    /// The path to ask the file system about.
    pub fn on_disk(&self) -> Option<&Path> {
        let is_askable = self.path.starts_with('/') && self.path.len() <= MAX_PATH_BYTES;
        is_askable.then(|| Path::new(&self.path))
    }
}

fn is_relative(operand: &Value) -> bool {
    let is_tilde = operand.text.starts_with("~/")
        || operand.text == "~"
        || (operand.text.starts_with('~') && operand.marks.is_guess);
    !(operand.text.starts_with('/') || is_tilde || operand.begins_unknown())
}

impl Walker<'_> {
    /// `operand` as seen from `folder`. Its `..` are kept, since one after a link leads elsewhere.
    pub(super) fn place(&self, operand: &Value, folder: &Place) -> Place {
        let mut place = Place {
            path: operand.text.clone(),
            is_exact: operand.is_exact(),
            is_pattern: operand.marks.is_pattern,
            is_adrift: operand.begins_unknown(),
            is_unlikely: false,
        };
        // Many programs expand a tilde that the shell has left, as in `--config=~/x`.
        let in_home = operand.text.strip_prefix('~');
        let in_home = in_home.filter(|rest| rest.is_empty() || rest.starts_with('/'));
        if is_relative(operand) {
            place.path = format!("{}/{}", folder.path, operand.text);
            place.is_exact &= folder.is_exact;
            place.is_pattern |= folder.is_pattern;
            place.is_adrift = folder.is_adrift;
            place.is_unlikely = folder.is_unlikely;
        } else if let Some(rest) = in_home {
            match self.surroundings.home {
                Some(home) => place.path = format!("{}{rest}", text_of(home)),
                None => place.is_exact = false,
            }
        }
        self.budget.spend(place.path.len());
        place
    }

    /// Where `operand` most likely lies.
    pub(super) fn likely_place(&self, operand: &Value) -> Option<Place> {
        if self.budget.is_spent() {
            return None;
        }
        Some(self.place(operand, self.state.folders.first()?).normalised())
    }

    pub(super) fn touch(&mut self, touch: &Touch, command: &mut Command) {
        let operand = &touch.path;
        if operand.text.is_empty() || is_stream(&operand.text) {
            return;
        }
        if touch.is_sweeping() && is_root_when_empty(operand) {
            self.script.hazards.insert(Hazard::RemovalOutsideProject);
        }
        let count = if is_relative(operand) { self.state.folders.len() } else { 1 };
        for folder in self.state.folders.clone().iter().take(count) {
            if !self.budget.step(0) {
                return;
            }
            let mut place = self.place(operand, folder);
            place.is_exact &= count == 1;
            if is_relative(operand) && (count > 1 || !folder.is_exact) {
                command.unknown.insert(Unknown::Folder);
            }
            let written = normalise(&place.path);
            let real = self.real_path(&place, touch.access).unwrap_or_else(|| written.clone());
            if touch.access == Access::Writes && (is_disk(&written) || is_disk(&real)) {
                self.script.hazards.insert(Hazard::DiskOverwrite);
            }
            if touch.is_sweeping() && !place.is_adrift && !place.is_unlikely {
                let from = is_relative(operand).then(|| self.real_path(folder, Access::Uses));
                let from = from.flatten();
                let removal = Removal {
                    path: &real,
                    is_pattern: place.is_pattern,
                    is_whole_folder: operand.marks.is_whole_folder && !operand.marks.is_found,
                    from: from.as_deref(),
                };
                if self.bounds.is_overstepped_by(&removal) {
                    self.script.hazards.insert(Hazard::RemovalOutsideProject);
                }
            }
            let path_use = |path| PathUse {
                path,
                access: touch.access,
                is_recursive: touch.is_recursive || operand.marks.is_found,
                is_exact: place.is_exact,
            };
            let real = (real != written).then_some(real);
            command.paths.extend([written].into_iter().chain(real).map(path_use));
        }
    }

    fn real_path(&self, place: &Place, access: Access) -> Option<String> {
        let path = place.on_disk()?;
        let files = self.surroundings.files;
        // The file system looks at each folder on the way.
        self.budget.spend(place.path.len() * place.path.matches('/').count().div_ceil(8));
        // Removing a link leaves its target alone, unless a slash follows the link's name.
        if access == Access::Removes
            && let Some((folder, name)) = place.path.rsplit_once('/')
            && !["", ".", ".."].contains(&name)
        {
            return Some(text_of(&files.real_path(Path::new(&format!("{folder}/"))).join(name)));
        }
        Some(text_of(&files.real_path(path)))
    }

    /// Remembers what the script puts in a file, in case it goes on to run it.
    pub(super) fn save(&mut self, file: &Value, content: Stream) {
        if let Some(place) = self.likely_place(file).filter(|_| file.text != "/dev/null") {
            self.contents.insert(place.path, content);
        }
    }
}

impl Disk for Walker<'_> {
    fn is_folder(&self, path: &Value) -> Option<bool> {
        let place = self.likely_place(path)?;
        if self.made_folders.contains(&place.path) {
            return Some(true);
        }
        self.surroundings.files.is_folder(place.on_disk()?)
    }

    fn exists(&self, path: &Value) -> Option<bool> {
        let place = self.likely_place(path)?;
        let Some(name) = place.on_disk()?.file_name() else { return Some(true) };
        let names = self.surroundings.files.names_in(place.on_disk()?.parent()?)?;
        self.budget.spend(names.iter().map(String::len).sum());
        Some(names.iter().any(|known| name == known.as_str()))
    }

    fn is_link(&self, path: &Value) -> bool {
        self.likely_place(path).is_some_and(|place| {
            self.real_path(&place, Access::Reads) != self.real_path(&place, Access::Removes)
        })
    }

    fn contents(&self, path: &Value) -> Stream {
        if self.contents.is_empty() {
            return Stream::UNKNOWN;
        }
        let saved = self.likely_place(path).and_then(|place| self.contents.get(&place.path));
        self.budget.spend(saved.map_or(0, Stream::size));
        saved.cloned().unwrap_or(Stream::UNKNOWN)
    }

    fn absolute(&self, path: &Value) -> Option<Value> {
        self.likely_place(path).map(|place| place.to_value())
    }

    fn project(&self) -> Option<Value> {
        self.surroundings.project.map(|project| Value::known(text_of(project)).guessed())
    }
}
