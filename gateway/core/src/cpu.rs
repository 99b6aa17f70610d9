//! Keeps CPU-bound work on one large message from holding up the calls that share its thread.
//!
//! The work borrows from its caller, so it runs in place, under tokio's `block_in_place`. Handing
//! the thread's other tasks over costs more than a small message does, hence the threshold.
//!
//! Each piece of such work has a thread, with a stack of its own, so only a few run at once. More
//! would only take turns at the same cores.

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, block_in_place, spawn_blocking};

const MAX_INLINE_BYTES: usize = 256 << 10;

static IN_PLACE: Semaphore = Semaphore::const_new(16);
static OFFLOADED: Semaphore = Semaphore::const_new(16);

/// Runs `work`, whose cost grows with `bytes`.
pub fn cpu_bound<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > MAX_INLINE_BYTES { cpu_heavy(work) } else { work() }
}

/// Runs `work`, which may take long whatever the size of its input.
pub fn cpu_heavy<T>(work: impl FnOnce() -> T) -> T {
    let flavor = Handle::try_current().map(|runtime| runtime.runtime_flavor());
    match (flavor, IN_PLACE.try_acquire()) {
        (Ok(RuntimeFlavor::MultiThread), Ok(_permit)) => block_in_place(work),
        // A worker that keeps its tasks takes on no further work meanwhile.
        _ => work(),
    }
}

/// Runs `work` on another thread, once it is its turn. Fails if the runtime is shutting down.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let permit = OFFLOADED.acquire().await;
    let with_permit = move || {
        let _permit = permit;
        work()
    };
    spawn_blocking(with_permit).await
}
