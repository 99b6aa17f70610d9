//! The way back to the one caller who made a call.

use std::pin::Pin;
use std::sync::Arc;

use toolgate_wire::input::Input;
use toolgate_wire::rpc::{METHOD_NOT_FOUND, RpcError};
use toolgate_wire::{ClientCapabilities, Level};

/// Takes the params of a notification, as JSON text. It must not block.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;
/// A result for each input, as JSON text. Dropping the future withdraws the questions.
pub type Answers = Pin<Box<dyn Future<Output = Result<Vec<String>, RpcError>> + Send>>;
/// Fails at once where the questions will not be put.
pub type Asker = Arc<dyn Fn(Vec<Input>) -> Result<Answers, RpcError> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Relay {
    pub principal: Arc<str>,
    /// Identifies the client: one session, stdio process or named run. `None` for a lone call.
    pub client: Option<Arc<str>>,
    /// No other principal can have used the connection.
    pub is_sole_principal: bool,
    pub abilities: ClientCapabilities,
    /// Puts a server's questions to the caller.
    pub ask: Option<Asker>,
    /// Passes a server's log messages to the caller.
    pub log: Option<Progress>,
    /// The level of log messages that the caller has asked for, if it has.
    pub log_level: Option<Level>,
}

impl Relay {
    pub fn ask(&self, inputs: Vec<Input>) -> Result<Answers, RpcError> {
        match &self.ask {
            Some(ask) => ask(inputs),
            None => Err(Input::needs(&inputs).map_or_else(
                || RpcError::new(METHOD_NOT_FOUND, "Method not found"),
                RpcError::missing_capability,
            )),
        }
    }
}
