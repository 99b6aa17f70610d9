//! What the analysis decides is tested through the binary, in `tests/e2e/hooks/commands.rs`. These
//! tests are for what a verdict does not show.

mod effects;
#[cfg(target_os = "linux")]
mod grammar;
mod limits;
