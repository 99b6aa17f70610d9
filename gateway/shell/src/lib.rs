//! Reads a shell command for what it would run and touch, without running any of it.
//!
//! `syntax` parses the text. `walk` goes through the tree as a shell would, keeping track of
//! variables and the working folder, and has `expand` turn words into arguments. `programs` says
//! what each program does with its arguments.

mod expand;
mod limits;
mod paths;
mod pattern;
mod programs;
mod removal;
mod script;
mod surroundings;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
mod walk;

pub use pattern::Pattern;
pub use script::{Access, Command, Connection, Hazard, PathUse, Redirection, Script, Unknown};
pub use surroundings::{FileSystem, NoFiles, Surroundings};

/// Never fails: what cannot be read is marked as [`Unknown`].
pub fn analyse(text: &str, surroundings: &Surroundings<'_>) -> Script {
    walk::Walker::new(*surroundings).finish(text)
}
