//! Runs a model under an agent contract, and checks how it behaves.
//!
//! A *run* is a conversation in *turns*. In each, the model either answers or asks for tool calls,
//! and each such call is a *step*. Start reading at `converse`, in `run/mod.rs`.
//!
//! Every tool call goes through [`Engine::call`](toolgate_engine::Engine::call) like a client's.
//! It is the engine that holds a caller to a contract's tools.

mod context;
pub mod eval;
mod input;
mod lint;
mod model;
mod result;
mod run;

pub use lint::lint;
pub use model::{Model, ModelError, RequestedCall};
pub use result::{RunResult, RunStatus, RunStep, StopReason, Usage};
pub use run::{RunError, RunRequest, run};
