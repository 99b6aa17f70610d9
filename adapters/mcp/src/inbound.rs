//! Acts on what a server sends, the same way for every transport.

use toolgate_adapter::Answers;
use toolgate_wire::abilities::LIST_ROOTS;
use toolgate_wire::input::Input;
use toolgate_wire::json::Object;
use toolgate_wire::request::ListKind;
use toolgate_wire::rpc::{self, Message, RpcError};
use toolgate_wire::{ClientCapabilities, meta};

use crate::callers::NoCaller;
use crate::transport::TransportContext;

const NO_CALL: &str = "The gateway relays this request only during a call";
const SEVERAL_CLIENTS: &str =
    "Several clients have calls running, and the gateway cannot tell which to ask. Try again";
const SEVERAL_CLIENTS_ADVICE: &str =
    r#"refused a question that could be for any of several clients; set `isolation = "session"`"#;

/// A message that the transport has to deal with itself.
pub enum Inbound<'a> {
    /// `id` is `None` when it is not one that the gateway could have sent.
    Answer { id: Option<u64>, answer: Result<&'a str, RpcError> },
    /// Not JSON-RPC.
    Noise,
}

/// Sends a message to the server without waiting, or drops it if too many are on their way.
pub trait Replier: Clone + Send + 'static {
    fn reply(&self, message: String);
}

pub struct Dispatcher<'a, R> {
    pub context: &'a TransportContext,
    /// The request on whose stream the messages come.
    pub stream: Option<u64>,
    pub replier: &'a R,
}

impl<R: Replier> Dispatcher<'_, R> {
    /// Deals with the requests and notifications in `text`, and hands the rest to `handle`.
    pub fn dispatch<'t>(&self, text: &'t str, mut handle: impl FnMut(Inbound<'t>)) {
        let mut dispatch_one = |text| match Message::parse(text) {
            Ok(Message::Response { id, answer }) => {
                handle(Inbound::Answer { id: own_id(id), answer });
            }
            Ok(Message::Request { id, method, .. }) if method == "ping" => {
                self.replier.reply(rpc::response(id, "{}"));
            }
            Ok(Message::Request { id, method, params }) => {
                let input = Input {
                    key: format!("input-{}", id.trim_matches('"')),
                    method: method.into_owned(),
                    params: params.unwrap_or("{}").to_owned(),
                };
                self.relay_request(id, input);
            }
            Ok(Message::Notification { method, params }) => {
                self.relay_notification(&method, params.unwrap_or("{}"));
            }
            Err(_) => handle(Inbound::Noise),
        };
        match rpc::batch(text) {
            Some(messages) => messages.into_iter().for_each(dispatch_one),
            None => dispatch_one(text),
        }
    }

    /// What cannot be relayed is refused at once, so that the tool that asked does not hang.
    fn relay_request(&self, id: &str, input: Input) {
        let owes_roots =
            input.method == LIST_ROOTS && self.context.declared.has(ClientCapabilities::ROOTS);
        let roots = &self.context.roots;
        let is_idle = || matches!(self.context.callers.find(self.stream), Err(NoCaller::NoCall));
        let follows_roots = owes_roots && roots.are_followed();
        if follows_roots && (roots.are_kept() || is_idle()) {
            self.replier.reply(rpc::response(id, &roots.kept().answer()));
            roots.note_answered();
            return;
        }
        let id = id.to_owned();
        let replier = self.replier.clone();
        let kept = roots.kept();
        let reply = move |mut answers: Result<Vec<String>, RpcError>| {
            // The request only crossed a call, which has ended before its client answered.
            let has_ended = |error: &RpcError| error.code == rpc::GATEWAY_ERROR;
            if follows_roots && answers.as_ref().is_err_and(has_ended) {
                answers = Ok(vec![kept.answer()]);
            }
            replier.reply(response(&id, answers, owes_roots));
        };
        match self.ask_caller(input) {
            Ok(answers) => {
                tokio::spawn(async move {
                    let answers = answers.await;
                    reply(answers);
                });
            }
            Err(refusal) => reply(Err(refusal)),
        }
    }

    fn ask_caller(&self, input: Input) -> Result<Answers, RpcError> {
        let why = match self.context.callers.find(self.stream) {
            Ok(caller) => return caller.relay.ask(vec![input]),
            Err(NoCaller::NoCall) => NO_CALL,
            Err(NoCaller::SeveralClients) => {
                tracing::warn!(namespace = self.context.namespace, "{SEVERAL_CLIENTS_ADVICE}");
                SEVERAL_CLIENTS
            }
        };
        Err(RpcError::new(rpc::METHOD_NOT_FOUND, why))
    }

    /// `None` if the notification is for nobody.
    fn relay_notification(&self, method: &str, params: &str) -> Option<()> {
        let callers = &self.context.callers;
        match method {
            "notifications/progress" => {
                let id = own_id(Object::parse(params).ok()?.get(meta::PROGRESS_TOKEN)?)?;
                if self.stream.is_none_or(|stream| stream == id) {
                    callers.find(Some(id)).ok()?.progress?(params);
                }
            }
            "notifications/message" => {
                let relay = callers.find(self.stream).ok()?.relay;
                // Servers log at any time, and not only about the call that is running.
                if self.stream.is_some() || relay.is_sole_principal {
                    relay.log?(params);
                }
            }
            "notifications/resources/updated" => {
                let updated = self.context.updated.lock().clone()?;
                updated(&Object::parse(params).ok()?.string("uri")?);
            }
            "notifications/subscriptions/acknowledged" => {
                self.context.acknowledged.notify_waiters();
            }
            _ if ListKind::ALL.iter().any(|list| list.announcement().1 == method) => {
                self.context.announce_change();
            }
            _ => {}
        }
        Some(())
    }
}

/// The response to a server's request. If the gateway `owes_roots`, it has declared that it has a
/// list of them, so the server gets an empty one in place of an error.
fn response(id: &str, answers: Result<Vec<String>, RpcError>, owes_roots: bool) -> String {
    match answers {
        Ok(answers) => rpc::response(id, &answers.concat()),
        Err(_) if owes_roots => rpc::response(id, r#"{"roots":[]}"#),
        // That code is unknown in the legacy era.
        Err(error) if error.code == rpc::MISSING_CAPABILITY => {
            rpc::error_response(id, &RpcError::new(rpc::METHOD_NOT_FOUND, error.message))
        }
        Err(error) => rpc::error_response(id, &error),
    }
}

/// Some servers echo a number as a string.
fn own_id(json: &str) -> Option<u64> {
    json.trim_matches('"').parse().ok()
}

/// Which request a response that cannot be read was meant for, if its two ends tell.
pub fn id_of_unreadable(head: &[u8], tail: &[u8]) -> Option<u64> {
    own_id(&rpc::id_from_edges(head, tail, &["result", "error"])?)
}
