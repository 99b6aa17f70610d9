//! Acts on what a server sends, the same way for every transport.

use toolgate_wire::abilities::LIST_ROOTS;
use toolgate_wire::input::Input;
use toolgate_wire::json::Object;
use toolgate_wire::request::Listed;
use toolgate_wire::rpc::{self, Message, RpcError};
use toolgate_wire::{Abilities, meta};

use crate::callers::Unclear;
use crate::transport::Context;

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

pub struct Sorter<'a, R> {
    pub context: &'a Context,
    /// The request on whose stream the messages come.
    pub stream: Option<u64>,
    pub replier: &'a R,
}

impl<R: Replier> Sorter<'_, R> {
    /// Deals with the requests and notifications in `text`, and hands the rest to `handle`.
    pub fn sort<'t>(&self, text: &'t str, mut handle: impl FnMut(Inbound<'t>)) {
        let mut sort_one = |text| match Message::parse(text) {
            Ok(Message::Response { id, answer }) => {
                handle(Inbound::Answer { id: own_id(id), answer })
            }
            Ok(Message::Request { id, method, .. }) if method == "ping" => {
                self.replier.reply(rpc::response(id, "{}"))
            }
            Ok(Message::Request { id, method, params }) => {
                let (key, params) =
                    (format!("input-{}", id.trim_matches('"')), params.unwrap_or("{}"));
                self.ask(id, Input { key, method: method.into_owned(), params: params.to_owned() });
            }
            Ok(Message::Notification { method, params }) => {
                _ = self.notice(&method, params.unwrap_or("{}"))
            }
            Err(_) => handle(Inbound::Noise),
        };
        match rpc::batch(text) {
            Some(messages) => messages.into_iter().for_each(sort_one),
            None => sort_one(text),
        }
    }

    /// What cannot be relayed is refused at once, so that the tool that asked does not hang.
    fn ask(&self, id: &str, input: Input) {
        let owes_roots = input.method == LIST_ROOTS && self.context.declared.has(Abilities::ROOTS);
        let (id, replier) = (id.to_owned(), self.replier.clone());
        let reply = move |answers: Result<Vec<String>, RpcError>| {
            replier.reply(match answers {
                Ok(answers) => rpc::response(&id, &answers.concat()),
                // It has been told that there is a list.
                Err(_) if owes_roots => rpc::response(&id, r#"{"roots":[]}"#),
                // That code is unknown in the legacy era.
                Err(error) if error.code == rpc::MISSING_CAPABILITY => {
                    rpc::error_response(&id, &RpcError::new(rpc::METHOD_NOT_FOUND, error.message))
                }
                Err(error) => rpc::error_response(&id, &error),
            });
        };
        let why = match self.context.callers.find(self.stream) {
            Ok(caller) => match caller.relay.ask(vec![input]) {
                Ok(answers) => {
                    return drop(tokio::spawn(async move {
                        let answers = answers.await;
                        reply(answers)
                    }));
                }
                Err(refusal) => return reply(Err(refusal)),
            },
            Err(Unclear::NoCall) => "The gateway relays this request only during a call",
            Err(Unclear::SeveralClients) => {
                let (namespace, advice) =
                    (&self.context.namespace, r#"set `isolation = "session"`"#);
                tracing::warn!(
                    namespace,
                    "refused a question that could be for any of several clients; {advice}"
                );
                "Several clients have calls running, and the gateway cannot tell which to ask. Try again"
            }
        };
        reply(Err(RpcError::new(rpc::METHOD_NOT_FOUND, why)));
    }

    fn notice(&self, method: &str, params: &str) -> Option<()> {
        let (Context { callers, .. }, members) = (self.context, || Object::parse(params).ok());
        match method {
            "notifications/progress" => {
                let id = own_id(members()?.get(meta::PROGRESS_TOKEN)?)
                    .filter(|id| self.stream.is_none_or(|own| own == *id))?;
                callers.find(Some(id)).ok()?.progress.as_ref()?(params);
            }
            "notifications/message" => {
                // Servers log at any time, and not only about the call that is running.
                let relay = callers.find(self.stream).ok()?.relay;
                relay.log.filter(|_| self.stream.is_some() || relay.is_sole_principal)?(params);
            }
            "notifications/resources/updated" => {
                let updated = self.context.updated.lock().clone()?;
                updated(&members()?.string("uri")?);
            }
            "notifications/subscriptions/acknowledged" => {
                self.context.acknowledged.notify_waiters()
            }
            _ if Listed::ALL.iter().any(|list| list.announcement().1 == method) => {
                self.context.announce_change()
            }
            _ => {}
        }
        Some(())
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
