//! What cannot be tested through the binary: the engine's waits, which need a paused clock, and
//! failures of the store at one exact operation. All else is in the workspace's `tests/`.

mod rig;
mod store_failures;
mod timeouts;
mod waits;
