//! What an upstream may ask its caller, and the redaction of all that it says beside a result.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_core::{Secrets, cpu_bound};
use toolgate_output::Redactor;
use toolgate_policy::Redaction;
use toolgate_wire::abilities::{ELICIT, SAMPLE};
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter, as_str_lossy, quote, replace_strings};
use toolgate_wire::rpc::{METHOD_NOT_FOUND, RpcError};
use toolgate_wire::{ClientCapabilities, elicitation};

use super::Route;

/// Of one question or log message.
pub const MAX_BYTES: usize = 1 << 20;

const NOT_ALLOWED: &str =
    "The gateway does not let this server ask that (`trust`, `may_ask`, `roots_may_widen`)";

pub struct Screen {
    tool: Arc<Tool>,
    secrets: Secrets,
    rules: Vec<Arc<Redaction>>,
}

/// An upstream's questions, as the caller may get them.
pub struct ScreenedQuestions {
    pub inputs: Vec<Input>,
    /// What the caller must be able to do in order to answer.
    pub needs: ClientCapabilities,
}

impl Screen {
    /// `rules` are those for the results of `tool`.
    pub fn new(tool: &Arc<Tool>, secrets: &Secrets, rules: &[Arc<Redaction>]) -> Self {
        Self { tool: Arc::clone(tool), secrets: secrets.clone(), rules: rules.to_vec() }
    }

    pub(super) fn of(route: &Route<'_>) -> Self {
        let rules = &route.outbound.resolved().shaping().results;
        Self::new(route.outbound.tool(), route.call.secrets(), rules)
    }

    pub fn redact(&self, json: &str) -> String {
        cpu_bound(json.len(), || {
            let json = self.secrets.redact_json(json.to_owned());
            Redactor::new(&self.rules).json(&json).unwrap_or(json)
        })
    }

    /// Redacts the params of a progress notification, of which only `message` is free text.
    pub(super) fn redact_progress(&self, params: &str) -> String {
        let params = self.secrets.redact_json(params.to_owned());
        let members = Object::parse(&params).unwrap_or_default();
        let message = members.string("message");
        let redacted = message.and_then(|message| Redactor::new(&self.rules).text(&message));
        let replaced = redacted.map(|message| members.replacing("message", &quote(&message)));
        drop(members);
        replaced.unwrap_or(params)
    }

    /// A rule's paths start at each member, as they do at a result's structured content. They are
    /// not for a form's schema, whose keys only name what is asked for.
    pub(super) fn redact_members(&self, params: &str) -> String {
        let mut out = ObjectWriter::default();
        let in_string = |token: &str| Some(self.redact(token)).filter(|new| new != token);
        for (key, json) in Object::parse_with_duplicates(params).unwrap_or_default().members() {
            let redacted = match key {
                "requestedSchema" => replace_strings(json, in_string),
                _ => Some(self.redact(json)),
            };
            out.raw(key, redacted.as_deref().unwrap_or(json));
        }
        out.finish()
    }

    pub fn questions(&self, mut inputs: Vec<Input>) -> Result<ScreenedQuestions, RpcError> {
        let refuse = |why: &str| Err(RpcError::new(METHOD_NOT_FOUND, why));
        let Some(needs) = Input::needs(&inputs).filter(|needs| self.tool.may_ask.has(*needs))
        else {
            return refuse(NOT_ALLOWED);
        };
        for input in &mut inputs {
            if input.key == elicitation::KEY || input.params.len() + input.key.len() > MAX_BYTES {
                return refuse("The question is over 1 MiB, or has the key of the gateway's own");
            }
            if input.method == SAMPLE {
                input.params = without_context(&input.params);
            }
            input.params = self.redact_members(&input.params);
            if input.method == ELICIT {
                input.params = self.attributed(&input.params);
            }
        }
        Ok(ScreenedQuestions { inputs, needs })
    }

    /// Names the server in its question, which would otherwise pass for the gateway's own.
    fn attributed(&self, params: &str) -> String {
        let params = Object::parse_with_duplicates(params).unwrap_or_default();
        let words = params.get("message").and_then(as_str_lossy).unwrap_or_default();
        let message = format!("The server {} asks: {words}", self.tool.policy.tool.namespace);
        let others = params.members().filter(|(key, _)| *key != "message");
        ObjectWriter::default().string("message", &message).extend(others).finish()
    }
}

/// To the client all namespaces are one server, so `includeContext` would show one of them the
/// others' results.
fn without_context(params: &str) -> String {
    let params = Object::parse(params).unwrap_or_default();
    let others = params.members().filter(|(key, _)| *key != "includeContext");
    ObjectWriter::default().extend(others).finish()
}
