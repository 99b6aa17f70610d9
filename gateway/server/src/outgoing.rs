//! The messages that go back to a client, whichever transport carries them.

use tokio::sync::mpsc;
use toolgate_wire::json::Object;
use toolgate_wire::{meta, rpc};

#[derive(Debug)]
pub enum OutgoingMessage {
    /// A notification or a question, sent while the request is still running.
    Interim(String),
    /// The last message for its request.
    Response(String),
    /// A last message that HTTP must send with status 400, as the request is at fault.
    Rejection(String),
}

/// Takes the messages for one request, or for a session's stream, to the transport.
pub type ClientSender = mpsc::Sender<OutgoingMessage>;

/// Never waits. A client that is not reading misses the notification, and so cannot hold up an
/// upstream that others share.
pub fn notify(to_client: &ClientSender, method: &str, params: &str) {
    let _ = to_client.try_send(OutgoingMessage::Interim(rpc::notification(method, params)));
}

/// Relays an upstream's progress under the caller's own `token`.
pub fn report_progress(to_client: &ClientSender, token: &str, params: &str) {
    if let Ok(params) = Object::parse(params) {
        notify(to_client, "notifications/progress", &params.replacing(meta::PROGRESS_TOKEN, token));
    }
}

pub fn log(to_client: &ClientSender, params: &str) {
    notify(to_client, "notifications/message", params);
}

/// Where a request's progress and log messages go, and which of the two it wants.
pub struct Notifier {
    pub to_client: ClientSender,
    pub progress_token: Option<String>,
    pub wants_logs: bool,
}
