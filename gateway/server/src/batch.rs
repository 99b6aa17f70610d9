//! Gathers the responses to a batch into one message.

use tokio::sync::mpsc;
use toolgate_core::memory::allowance;
use toolgate_core::{Holder, cpu_bound};
use toolgate_wire::json::Object;
use toolgate_wire::rpc::{self, Malformed};

use crate::SMALL_MESSAGE_BYTES;
use crate::outgoing::{ClientSender, MessageKind, OutgoingMessage};

/// Once the responses have this much, further large ones are left out.
const MAX_BYTES: usize = 8 << 20;
const LEFT_OUT: &str = "This request was carried out, so do not repeat it if it changes something. \
    Its response is left out, as the batch has no room for it. Send such requests on their own";

/// Adds all that comes from `gathered` to `responses`, and sends them. None can wait for memory, as
/// none is freed before the last has come.
pub async fn answer_batch(
    mut responses: Vec<String>,
    mut gathered: mpsc::Receiver<OutgoingMessage>,
    holder: Holder,
    to_client: ClientSender,
) {
    let mut memory = Vec::new();
    let mut bytes = 0;
    while let Some(mut message) = gathered.recv().await {
        if message.kind == MessageKind::Interim {
            let _ = to_client.try_send(message);
            continue;
        }
        let mut response = std::mem::take(&mut message.text);
        // It gives up its own claim, which the next one may be waiting for.
        drop(message);
        if response.len() > SMALL_MESSAGE_BYTES {
            let take = || allowance().try_take(&holder, response.len());
            match (bytes < MAX_BYTES).then(take).flatten() {
                Some(share) => memory.push(share),
                None => response = cpu_bound(response.len(), || left_out(&response)),
            }
        }
        bytes += response.len();
        responses.push(response);
    }
    if !responses.is_empty() {
        let all = format!("[{}]", responses.join(","));
        drop((responses, memory));
        let share = allowance().force(&holder, all.len());
        let _ = to_client.send(OutgoingMessage::response(all).holding(Some(share))).await;
    }
}

fn left_out(response: &str) -> String {
    let id = Object::parse_valid(response).ok().and_then(|members| members.get("id"));
    Malformed::new(id.unwrap_or(rpc::NO_ID), rpc::INTERNAL_ERROR, LEFT_OUT).response()
}
