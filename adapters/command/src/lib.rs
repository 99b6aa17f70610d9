//! Programs as tools. Each call is one process, started without a shell.

mod argv;
mod run;

use std::sync::Arc;

use serde_json::{Map, Value};
use toolgate_adapter::{
    Adapter, Connection, ConnectionEvent, ErrorKind, Offer, SendOutcome, ToolCall, UpstreamError,
    async_trait,
};
use toolgate_config::{CommandTool, Commands};
use toolgate_core::Secrets;
use toolgate_oauth::Personalizer;
use toolgate_policy::Effect;
use toolgate_wire::json::ObjectWriter;

#[derive(Clone)]
pub struct CommandAdapter {
    settings: Arc<Commands>,
    personalizer: Arc<Personalizer>,
    /// The parts of the sandbox that this machine does not enforce. Known once connected.
    unenforced: Vec<&'static str>,
}

impl CommandAdapter {
    pub fn new(settings: Arc<Commands>) -> Self {
        let personalizer = Arc::new(Personalizer::new(&settings.principals));
        Self { settings, personalizer, unenforced: Vec::new() }
    }

    pub fn offer(&self) -> Offer {
        Offer::of_tools(self.settings.tools.iter().map(definition).collect())
    }
}

fn definition(tool: &CommandTool) -> String {
    let effect = tool.declared.effect;
    let mut hints = Map::new();
    let declared = [
        ("readOnlyHint", effect.map(|effect| effect == Effect::Read)),
        ("destructiveHint", effect.map(|effect| effect == Effect::Destructive)),
        ("idempotentHint", tool.declared.idempotent),
    ];
    hints.extend(declared.into_iter().filter_map(|(key, hint)| Some((key.into(), hint?.into()))));

    let mut json = ObjectWriter::default();
    json.string("name", &tool.name);
    if let Some(description) = &tool.description {
        json.string("description", description);
    }
    json.raw("inputSchema", &tool.input_schema.to_string());
    if let Some(schema) = &tool.output_schema {
        json.raw("outputSchema", &schema.to_string());
    }
    json.raw("annotations", &Value::Object(hints).to_string()).finish()
}

/// Removes the caller's tokens, which the engine does not know, from what a program has printed.
fn without(tokens: &Secrets, outcome: SendOutcome) -> SendOutcome {
    match outcome {
        SendOutcome::Answered(Ok(result)) => SendOutcome::Answered(Ok(tokens.redact_json(result))),
        SendOutcome::Unknown(error) => {
            let message = tokens.redact(&error.message).into_owned();
            SendOutcome::Unknown(UpstreamError { message, ..error })
        }
        other => other,
    }
}

#[async_trait]
impl Adapter for CommandAdapter {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        let sandbox = self.settings.tools.first().and_then(|tool| tool.program.sandbox.as_deref());
        Ok(Arc::new(Self {
            unenforced: toolgate_process::sandbox::unenforced(sandbox).await?,
            ..self.clone()
        }))
    }
}

#[async_trait]
impl Connection for CommandAdapter {
    fn describe(&self) -> String {
        "commands".into()
    }

    fn unenforced(&self) -> &[&'static str] {
        &self.unenforced
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        Ok(self.offer())
    }

    async fn may_have_changed(&self) -> bool {
        false
    }

    fn stops_at_timeout(&self) -> bool {
        true
    }

    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        let Some(tool) = self.settings.tools.iter().find(|tool| tool.name == call.name) else {
            let absent = UpstreamError::new(ErrorKind::Absent, "it has no such command");
            return SendOutcome::NotSent(absent);
        };
        let own = match self.personalizer.for_call(call.delegation) {
            Ok(own) => own,
            Err(error) => return SendOutcome::NotSent(error),
        };
        let outcome = run::run(tool, call, own.as_deref(), self.settings.max_output_bytes).await;
        match own {
            Some(own) => without(&own.secrets, outcome),
            None => outcome,
        }
    }

    async fn next_event(&self) -> ConnectionEvent {
        std::future::pending().await
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}
