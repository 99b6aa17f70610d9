//! Absent is not empty: what was there and is gone is a fault, until an operator says that it is
//! meant.

mod databases;
mod files;

use crate::support::*;

/// Asserts that no gateway starts, and that the message has `words`.
#[track_caller]
fn assert_no_start(d: &Deployment, words: &str) {
    assert_contains(&d.run(&["call", "a__write"]).exits(1).stderr, words);
}
