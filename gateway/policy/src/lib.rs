//! Decides whether a call may go ahead. No I/O, no clock: the same inputs give the same answer.

mod effect;
mod trust;

pub use effect::{Behaviour, Declared, Effect, Hints};
pub use trust::{Action, Decision, Trust, decide};
