//! Has the calls that want the same kind of operation at the same time share one.
//!
//! A lone job is run at once. Those that come while it runs wait, and are then run together. So a
//! database that is slow or far away makes the batches larger, and does not make calls take turns.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::backend::Backend;
use crate::error::{Result, StoreError};

/// PostgreSQL takes a lock for each job, from a table of limited size.
const MAX_JOBS: usize = 256;

/// Gives a result for each job, in order, or fails for all.
type Operation<J, R> = fn(&dyn Backend, Vec<J>) -> BoxFuture<'_, Result<Vec<R>>>;
type Waiting<J, R> = Vec<(J, oneshot::Sender<Result<R>>)>;

pub struct Batcher<J, R> {
    backend: Arc<dyn Backend>,
    operation: Operation<J, R>,
    /// `None` while no task is running batches. Each job has a caller waiting, which bounds them.
    waiting: Mutex<Option<Waiting<J, R>>>,
}

impl<J: Send + 'static, R: Send + 'static> Batcher<J, R> {
    pub fn new(backend: &Arc<dyn Backend>, operation: Operation<J, R>) -> Arc<Self> {
        Arc::new(Self { backend: Arc::clone(backend), operation, waiting: Mutex::default() })
    }

    /// The job is run after all that came before it, and even if this future is dropped.
    pub async fn run(self: &Arc<Self>, job: J) -> Result<R> {
        let (sender, result) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            if waiting.is_none() {
                tokio::spawn(Arc::clone(self).run_batches());
            }
            waiting.get_or_insert_default().push((job, sender));
        }
        result.await.map_err(|_| StoreError::Closed)?
    }

    async fn run_batches(self: Arc<Self>) {
        let _guard = ResetOnPanic(&self.waiting);
        loop {
            // Calls that are ready to run get to join the batch.
            tokio::task::yield_now().await;
            let Some(batch) = self.next_batch() else { return };
            let (jobs, callers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let results = (self.operation)(&*self.backend, jobs).await;
            // A caller that has gone needs no answer.
            match results {
                Ok(results) => callers.into_iter().zip(results).for_each(|(caller, result)| {
                    let _ = caller.send(Ok(result));
                }),
                Err(error) => {
                    let words = error.to_string();
                    let copies = std::iter::repeat_with(|| StoreError::Shared(words.clone()));
                    for (caller, error) in
                        callers.into_iter().zip([error].into_iter().chain(copies))
                    {
                        let _ = caller.send(Err(error));
                    }
                }
            }
        }
    }

    /// `None` if no job waits, after which the next one starts a new task.
    fn next_batch(&self) -> Option<Waiting<J, R>> {
        let mut waiting = self.waiting.lock();
        let mut batch = waiting.take().filter(|jobs| !jobs.is_empty())?;
        *waiting = Some(batch.split_off(batch.len().min(MAX_JOBS)));
        Some(batch)
    }
}

/// Fails the jobs that wait for a task which has panicked, and has the next job start a new one.
struct ResetOnPanic<'a, T>(&'a Mutex<Option<T>>);

impl<T> Drop for ResetOnPanic<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.lock().take();
        }
    }
}
