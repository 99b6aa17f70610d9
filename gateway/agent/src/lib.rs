//! Runs a model under an agent contract, and checks how it behaves. Start reading at `converse`, in `run/mod.rs`.
//!
//! Every tool call goes through [`Engine::call`](toolgate_engine::Engine::call) like a client's. It is the
//! engine that holds a caller to a contract's tools.

mod context;
pub mod eval;
mod input;
mod lint;
mod model;
mod result;
mod run;

pub use lint::lint;
pub use model::{Model, NoModel};
pub use result::{Answer, Reason, Step, Usage};
pub use run::{Job, NotRun, run};
