//! Reads a shell command for what it would run and touch, without running any of it.

mod script;
mod surroundings;

pub use script::{Access, Command, Connection, Hazard, PathUse, Redirection, Script, Unknown};
pub use surroundings::{FileSystem, NoFiles, Surroundings};

/// Never fails: what cannot be read is marked as [`Unknown`].
pub fn analyse(_text: &str, _surroundings: &Surroundings<'_>) -> Script {
    Script { unknown: [Unknown::Syntax].into(), ..Script::default() }
}
