//! Fits the paths of an undo together. A folder goes only with all that is in it, a file needs a
//! folder to come back to, a file that was moved stays where it is if it cannot be moved back, and
//! a git repository goes back whole or not at all.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use toolgate_core::FileState;
use toolgate_store::files::{KeptContents, list_tree, observe};

use super::history::Step;
use super::rewind::{Rewound, rewind};
use super::{LeftFile, Obstacle, Restoration};

/// For a folder that no call has recorded, and that a file needs.
const NEW_FOLDER_MODE: u32 = 0o755;
/// The parts of `.git` that people edit, and that nothing else there depends on.
const GIT_SETTINGS: [&str; 3] = ["config", "hooks", "info"];
const MAX_REPOSITORY_ENTRIES: usize = 10_000;

/// A path as it is now, and how far it goes back.
struct PathPlan<'a> {
    steps: &'a [Step<'a>],
    current: FileState,
    rewound: Rewound<'a>,
}

struct Layout<'a> {
    paths: BTreeMap<&'a Path, PathPlan<'a>>,
    /// The steps that must stand, by their path and their age.
    forbidden: HashMap<(&'a Path, usize), Obstacle>,
    contents: &'a KeptContents,
}

/// Blocks.
pub fn plan<'a>(
    by_path: &'a BTreeMap<&'a str, Vec<Step<'a>>>,
    contents: &'a KeptContents,
) -> (Vec<Restoration>, Vec<LeftFile>) {
    let mut layout = Layout { paths: BTreeMap::new(), forbidden: HashMap::new(), contents };
    for (path, steps) in by_path {
        // `max_file` may have been larger when the file was kept.
        let states =
            steps.iter().flat_map(|step| step.file.after.iter().chain([&step.file.before]));
        let read = states.filter(|state| state.hash().is_some()).filter_map(FileState::bytes);
        let max_bytes = read.fold(contents.settings().max_file_bytes, u64::max);
        let path = Path::new(*path);
        let current = current_state(path, steps, max_bytes);
        let rewound = rewind(steps, &current, contents, |_| None);
        layout.paths.insert(path, PathPlan { steps, current, rewound });
    }
    // Each round forbids a further step, so this ends.
    loop {
        let mut conflicts = layout.folder_conflicts();
        conflicts.extend(layout.stranded_moves());
        conflicts.extend(layout.repository_conflicts());
        if !layout.forbid(conflicts) {
            return (layout.restorations(), layout.left());
        }
    }
}

/// A file that its call did not read is looked at in the same way, to see whether it has changed.
fn current_state(path: &Path, steps: &[Step<'_>], max_bytes: u64) -> FileState {
    let unread = observe(path, 0).state;
    let is_known = steps.iter().any(|step| step.file.after.as_ref() == Some(&unread));
    if is_known { unread } else { observe(path, max_bytes).state }
}

impl PathPlan<'_> {
    fn changes(&self) -> bool {
        self.rewound.target != self.current
    }
}

impl<'a> Layout<'a> {
    /// Returns whether any of `conflicts` is new.
    fn forbid(&mut self, conflicts: Vec<(Step<'a>, Obstacle)>) -> bool {
        let mut affected = HashSet::new();
        for (step, obstacle) in conflicts {
            let path = Path::new(&step.file.path);
            if self.forbidden.insert((path, step.age), obstacle).is_none() {
                affected.insert(path);
            }
        }
        for path in &affected {
            if let Some(plan) = self.paths.get_mut(path) {
                let forbidden = |step: &Step<'_>| self.forbidden.get(&(*path, step.age)).cloned();
                plan.rewound = rewind(plan.steps, &plan.current, self.contents, forbidden);
            }
        }
        !affected.is_empty()
    }

    /// What is at `path` once the undo is done.
    fn final_state(&self, path: &Path) -> FileState {
        match self.paths.get(path) {
            Some(plan) => plan.rewound.target.clone(),
            None => observe(path, 0).state,
        }
    }

    fn folder_conflicts(&self) -> Vec<(Step<'a>, Obstacle)> {
        let mut conflicts = Vec::new();
        for (path, plan) in self.paths.iter().filter(|(_, plan)| plan.changes()) {
            let target = &plan.rewound.target;
            let mut obstacle = None;
            if plan.current.is_folder() && !target.is_folder() && !self.ends_empty(path) {
                obstacle = Some(Obstacle::NotEmpty);
            } else if *target != FileState::Absent {
                let mut folders = path.ancestors().skip(1).map(|up| (up, self.final_state(up)));
                let nearest = folders.find(|(_, state)| *state != FileState::Absent);
                let blocker = nearest.filter(|(_, state)| !state.is_folder());
                obstacle = blocker.map(|(up, _)| Obstacle::NoFolder(up.display().to_string()));
            }
            if let Some(obstacle) = obstacle {
                conflicts
                    .extend(plan.rewound.reverted.iter().map(|step| (*step, obstacle.clone())));
            }
        }
        conflicts
    }

    fn ends_empty(&self, folder: &Path) -> bool {
        let Ok(mut entries) = fs::read_dir(folder) else { return false };
        let goes = |path: &Path| self.final_state(path) == FileState::Absent;
        let below = self.paths.range(folder..).map(|(path, _)| *path).skip(1);
        entries.all(|entry| entry.is_ok_and(|entry| goes(&entry.path())))
            && below.take_while(|path| path.starts_with(folder)).all(goes)
    }

    /// The steps that would take a file from where it was moved to, and not put it back.
    fn stranded_moves(&self) -> Vec<(Step<'a>, Obstacle)> {
        let mut stranded: HashMap<usize, Vec<Step<'a>>> = HashMap::new();
        for plan in self.paths.values() {
            let reverted = HashSet::<usize>::from_iter(plan.rewound.reverted.iter().map(|s| s.age));
            for step in plan.steps.iter().filter(|step| !reverted.contains(&step.age)) {
                if step.file.after == Some(FileState::Absent) {
                    stranded.entry(step.age).or_default().push(*step);
                }
            }
        }
        let conflict = |step: &Step<'a>| {
            let source = stranded.get(&step.age)?.iter().find(|gone| may_be_move(gone, step))?;
            Some((*step, Obstacle::Moved(source.file.path.clone())))
        };
        self.paths.values().flat_map(|plan| &plan.rewound.reverted).filter_map(conflict).collect()
    }

    /// The steps that would take something from a repository which has more than the calls left
    /// there. A later commit needs the objects of an earlier one, though their files never change.
    fn repository_conflicts(&self) -> Vec<(Step<'a>, Obstacle)> {
        let mut is_whole = HashMap::new();
        let mut conflicts = Vec::new();
        for (path, plan) in &self.paths {
            if let Some(repository) = repository_of(path)
                && plan.changes()
                && plan.current != FileState::Absent
                && !*is_whole.entry(repository).or_insert_with(|| self.covers(repository))
            {
                let steps = plan.rewound.reverted.iter();
                conflicts.extend(steps.map(|step| (*step, Obstacle::Repository)));
            }
        }
        conflicts
    }

    /// Whether every file below `repository`, but for its settings, is taken all the way back.
    fn covers(&self, repository: &Path) -> bool {
        let is_covered = |path: &PathBuf| match self.paths.get(path.as_path()) {
            _ if repository_of(path).is_none() => true,
            Some(plan) => plan.rewound.stopped.is_none(),
            None => path.is_dir(),
        };
        list_tree(repository, MAX_REPOSITORY_ENTRIES).is_some_and(|all| all.iter().all(is_covered))
    }

    fn restorations(&self) -> Vec<Restoration> {
        let mut found = Vec::new();
        let mut new_folders = HashSet::<PathBuf>::new();
        for (path, plan) in self.paths.iter().filter(|(_, plan)| plan.changes()) {
            let Rewound { target, reverted, .. } = &plan.rewound;
            let age = reverted.first().map_or(0, |step| step.age);
            let reverts = reverted.iter().map(|step| step.call.id.clone()).collect();
            let path_text = path.display().to_string();
            let from = plan.current.clone();
            found.push((age, Restoration { path: path_text, from, to: target.clone(), reverts }));
            let is_missing = |folder: &&Path| {
                *target != FileState::Absent && self.final_state(folder) == FileState::Absent
            };
            for folder in path.ancestors().skip(1).take_while(is_missing) {
                if new_folders.insert(folder.to_owned()) {
                    found.push((age, new_folder(folder)));
                }
            }
        }
        found.sort_by(|(a, one), (b, other)| (a, &one.path).cmp(&(b, &other.path)));
        found.into_iter().map(|(_, restoration)| restoration).collect()
    }

    fn left(&self) -> Vec<LeftFile> {
        let stopped = self.paths.values().filter_map(|plan| plan.rewound.stopped.as_ref());
        let describe = |(Step { call, file, .. }, obstacle): &(Step<'_>, Obstacle)| {
            let kept = file.before.hash().and_then(|hash| self.contents.find(&call.id, hash));
            LeftFile {
                path: file.path.clone(),
                call: call.id.clone(),
                obstacle: obstacle.clone(),
                earlier_content: kept.map(|(path, _)| path),
            }
        };
        let mut left = Vec::new();
        let mut repositories = HashSet::new();
        for stop @ (step, _) in stopped {
            // One line stands for the hundreds of files of a repository.
            match repository_of(Path::new(&step.file.path)) {
                None => left.push(describe(stop)),
                Some(repository) if repositories.insert(repository) => left.push(LeftFile {
                    path: repository.display().to_string(),
                    call: step.call.id.clone(),
                    obstacle: Obstacle::Repository,
                    earlier_content: None,
                }),
                Some(_) => {}
            }
        }
        left
    }
}

/// The `.git` folder that `path` lies in, unless it is among the repository's settings.
fn repository_of(path: &Path) -> Option<&Path> {
    let repository = path.ancestors().skip(1).find(|folder| folder.ends_with(".git"))?;
    let is_setting = GIT_SETTINGS.iter().any(|name| path.starts_with(repository.join(name)));
    (!is_setting).then_some(repository)
}

/// Whether what one step has removed may be what another of the same call has written.
fn may_be_move(source: &Step<'_>, destination: &Step<'_>) -> bool {
    let Some(written) = &destination.file.after else { return false };
    match &source.file.before {
        // Nobody knows what was in it.
        FileState::Folder { .. } => {
            source.file.not_kept.is_some() && destination.file.before == FileState::Absent
        }
        FileState::Unread { bytes, .. } => written.bytes() == Some(*bytes),
        removed => removed.has_content_of(written),
    }
}

fn new_folder(path: &Path) -> Restoration {
    Restoration {
        path: path.display().to_string(),
        from: FileState::Absent,
        to: FileState::Folder { mode: NEW_FOLDER_MODE },
        reverts: Vec::new(),
    }
}
