//! Runs a model under an agent contract, and checks how it behaves. Start reading at `converse`, in `run/mod.rs`.
//!
//! Every tool call goes through [`Engine::call`](toolgate_engine::Engine::call) like a client's. It is the
//! engine that holds a caller to a contract's tools.

mod answer;
mod context;
pub mod eval;
mod input;
mod lint;
mod model;
mod run;

pub use answer::{Answer, Reason, Step, Usage};
pub use lint::lint;
pub use model::{Model, NoModel};
pub use run::{Job, NotRun, run};
