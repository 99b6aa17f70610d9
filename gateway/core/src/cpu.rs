//! Keeps CPU-bound work on one large message from holding up the calls that share its thread.
//!
//! The work borrows from its caller, so it runs in place, under tokio's `block_in_place`. Handing
//! the thread's other tasks over costs more than a small message does, hence the threshold.

use tokio::runtime::{Handle, RuntimeFlavor};

const MAX_INLINE_BYTES: usize = 256 << 10;

/// Runs `work`, whose cost grows with `bytes`.
pub fn cpu_bound<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > MAX_INLINE_BYTES { cpu_heavy(work) } else { work() }
}

/// Runs `work`, which may take long whatever the size of its input.
pub fn cpu_heavy<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
