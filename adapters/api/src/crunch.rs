//! Keeps one large message from holding up the calls that share its thread.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work whose cost grows with `bytes`, first moving other tasks off this thread if it is much.
pub fn crunch<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > 256 << 10 && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}
