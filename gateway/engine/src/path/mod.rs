//! The path of a call. Every front comes through [`Engine::call`], and there is no other way to
//! an upstream.
//!
//! Each stage returns a value that only it can make and that the next one needs, so a stage
//! cannot be skipped or reordered without a compile error.

mod authorize;
mod dispatch;
mod identify;
mod limit;
mod record;
mod resolve;
mod settle;
mod shape;
mod validate;

use authorize::authorize;
use dispatch::dispatch;
use identify::identify;
use limit::limit;
use record::record;
use resolve::resolve;
use settle::settle;
use shape::shape;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::Progress;
use toolgate_wire::Era;
use toolgate_wire::call::{BadCall, CallParams, Defect};
use toolgate_wire::rpc::RpcError;
use validate::validate;

use crate::Engine;
use crate::failure::{Code, Failure, Stage};

impl Engine {
    /// Governs, makes and records one call. Run the future to its end, or the call goes
    /// unrecorded: to give up on it, use [`Request::cancel`].
    pub async fn call(&self, request: Request) -> Settled {
        let mut call = identify(self, request).await;
        let outcome = async {
            let resolved = resolve(&mut call).await?;
            let valid = validate(&mut call, resolved)?;
            let authorized = authorize(&mut call, valid)?;
            let admitted = limit(authorized)?;
            let recorded = record(&mut call, admitted).await?;
            let answer = dispatch(&mut call, recorded).await?;
            shape(&mut call, answer)
        };
        let outcome = outcome.await;
        settle(call, outcome).await
    }
}

pub struct Request {
    pub caller: Caller,
    pub params: Result<CallParams, Box<BadCall>>,
    pub cancel: CancellationToken,
    pub progress: Option<Progress>,
}

#[derive(Debug, Clone)]
pub struct Caller {
    pub principal: String,
    /// As the client describes itself.
    pub client: Option<String>,
    pub era: Era,
    /// The run that the front's own header or option names.
    pub named_run: Option<String>,
    /// The run of its protocol session or stdio process.
    pub session_run: Option<String>,
}

#[derive(Debug)]
pub struct Settled {
    pub reply: Reply,
    /// Whether the tool ran and reported no error.
    pub succeeded: bool,
}

#[derive(Debug)]
pub enum Reply {
    /// A tool result, as JSON text.
    Result(String),
    Error(RpcError),
    /// The caller cancelled, and is owed nothing.
    None,
}

/// What the stages share. Each adds what it learns to `entry`.
struct Call<'a> {
    engine: &'a Engine,
    began: Instant,
    era: Era,
    params: CallParams,
    defect: Option<Defect>,
    cancel: CancellationToken,
    progress: Option<Progress>,
    entry: toolgate_store::Call,
}

/// Why a wait was cut short.
#[derive(Clone, Copy)]
enum Interrupt {
    Cancelled,
    Shutdown,
}

impl Call<'_> {
    async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Interrupt> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Interrupt::Cancelled),
            () = self.engine.abort_calls.cancelled() => Err(Interrupt::Shutdown),
            done = work => Ok(done),
        }
    }

    fn elapsed_us(&self) -> u64 {
        self.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
    }
}

impl Interrupt {
    fn clause(self) -> &'static str {
        match self {
            Self::Cancelled => "the caller cancelled it",
            Self::Shutdown => "the gateway shut down",
        }
    }

    /// For a call that cannot have changed anything.
    fn at(self, stage: Stage) -> Failure {
        match self {
            Self::Cancelled => stage.is_cancelled(),
            Self::Shutdown => {
                stage.fails(Code::UpstreamUnavailable, "The gateway shut down. Try again shortly.")
            }
        }
    }
}

/// Runs work whose cost grows with `bytes`, first moving other tasks off this thread if it is much.
fn crunch<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > 256 << 10 && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}
