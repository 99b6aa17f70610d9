//! Agent contracts, the model that runs them, and the cases that test them.

mod contract;
mod eval;
mod model;
mod script;

pub use contract::{AGENT_PREFIX, Agent, AgentPlan, ContractKeys, Strategy, TraceLevel};
pub use eval::{CallPattern, EvalCase, Expectations, RecordedResult};
pub use model::{ModelKeys, ModelSettings};
pub use script::ScriptedTurn;
