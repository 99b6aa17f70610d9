//! The work of answering one request, which runs to its end whatever becomes of its client.
//!
//! A connection that has only this request to serve awaits it in its own task, which spares most
//! calls a task and two wake-ups. If it stops awaiting, because the client has left or the answer
//! has become a stream, the work goes on in a task of its own.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

pub struct RequestTask {
    /// `None` once it has ended.
    work: Option<Work>,
    cancel: CancellationToken,
    tasks: TaskTracker,
}

impl RequestTask {
    pub fn new(work: Work, cancel: CancellationToken, tasks: TaskTracker) -> Self {
        Self { work: Some(work), cancel, tasks }
    }

    /// The token that cancels the request.
    pub fn cancel_token(&self) -> CancellationToken {
        self.cancel.clone()
    }

    /// Has the work go on by itself, as dropping it does.
    pub fn spawn(self) {}
}

impl Future for RequestTask {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(work) = &mut self.work {
            ready!(work.as_mut().poll(cx));
        }
        self.work = None;
        Poll::Ready(())
    }
}

impl Drop for RequestTask {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
        {
            self.tasks.spawn_on(work, &runtime);
        }
    }
}
