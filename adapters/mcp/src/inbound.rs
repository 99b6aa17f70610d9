//! Sorts what a server sends, the same way for every transport.

use std::borrow::Cow;

use toolgate_wire::json::Object;
use toolgate_wire::meta;
use toolgate_wire::rpc::{self, Message, RpcError};

use crate::transport::Context;

pub enum Inbound<'a> {
    /// `id` is `None` when it is not one that the gateway could have sent.
    Answer {
        id: Option<u64>,
        answer: Result<&'a str, RpcError>,
    },
    Progress {
        id: u64,
        params: &'a str,
    },
    /// The server asked something, and this is the gateway's reply.
    Reply(String),
    /// Not JSON-RPC.
    Noise,
}

/// The strict check is much the faster, and nearly always passes.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Hands each message in `text` to `handle`, except those that concern the connection as a whole.
pub fn sort<'a>(text: &'a str, context: &Context, mut handle: impl FnMut(Inbound<'a>)) {
    match rpc::batch(text) {
        Some(messages) => {
            messages.into_iter().filter_map(|m| sort_one(m, context)).for_each(handle)
        }
        None => sort_one(text, context).into_iter().for_each(&mut handle),
    }
}

fn sort_one<'a>(text: &'a str, context: &Context) -> Option<Inbound<'a>> {
    match Message::parse(text) {
        Ok(Message::Response { id, answer }) => Some(Inbound::Answer { id: own_id(id), answer }),
        Ok(Message::Request { id, method, .. }) if method == "ping" => {
            Some(Inbound::Reply(rpc::response(id, "{}")))
        }
        // Refused at once, so that the tool that asked does not hang.
        Ok(Message::Request { id, .. }) => {
            let error =
                RpcError::new(rpc::METHOD_NOT_FOUND, "The gateway does not relay this request");
            Some(Inbound::Reply(rpc::error_response(id, &error)))
        }
        Ok(Message::Notification { method, params }) => match &*method {
            "notifications/progress" => {
                let id = own_id(Object::parse(params?).ok()?.get(meta::PROGRESS_TOKEN)?)?;
                Some(Inbound::Progress { id, params: params? })
            }
            "notifications/tools/list_changed" | "notifications/prompts/list_changed" => {
                context.announce_change();
                None
            }
            _ => None,
        },
        Err(_) => Some(Inbound::Noise),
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
