//! Any text is analysed without a panic, and nothing after a complete line hides that line.

#![no_main]

use std::path::{Path, PathBuf};

use toolgate_shell::{Access, FileSystem, Surroundings, Unknown, analyse};

/// Every folder has the same names in it, without end.
struct Endless;

impl FileSystem for Endless {
    fn names_in(&self, _folder: &Path) -> Option<Vec<String>> {
        Some([".env", ".git", "a", "é b"].map(String::from).into())
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    fn is_folder(&self, path: &Path) -> Option<bool> {
        Some(!path.ends_with(".env"))
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let project = Some(Path::new("/home/me/project"));
    let home = Some(Path::new("/home/me"));
    let here = Surroundings { cwd: project, project, home, files: &Endless };
    let surroundings = if text.len().is_multiple_of(2) { here } else { Surroundings::UNKNOWN };

    let script = analyse(&format!("cat /first\n{text}"), &surroundings);
    let first = script.commands.first().and_then(|command| command.paths.first());
    assert_eq!(
        first.map(|used| (used.path.as_str(), used.access)),
        Some(("/first", Access::Reads))
    );
    assert!(script.commands.iter().all(|command| command.unknown.is_subset(&script.unknown)));
    assert!(!script.unknown.contains(&Unknown::Limit) || script.unknown.contains(&Unknown::Syntax));
});
