//! The messages that go back to a client, whichever transport carries them.

use tokio::sync::mpsc;
use toolgate_core::Share;
use toolgate_core::memory::Claim;
use toolgate_wire::json::Object;
use toolgate_wire::{meta, rpc};

#[derive(Debug)]
pub struct OutgoingMessage {
    pub kind: MessageKind,
    pub text: String,
    /// The message counts against the allowance until its transport has written and dropped it.
    _memory: HeldMemory,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageKind {
    /// A notification or a question, sent while the request is still running.
    Interim,
    /// The last message for its request.
    Response,
    /// A last message that HTTP must send with status 400, as the request is at fault.
    Rejection,
    /// A last message that HTTP must send with status 503, as the request was not begun.
    Overload,
}

#[derive(Debug, Default)]
struct HeldMemory {
    _of_request: Option<Claim>,
    _of_message: Option<Share>,
}

/// Takes the messages for one request, or for a session's stream, to the transport.
pub type ClientSender = mpsc::Sender<OutgoingMessage>;

impl OutgoingMessage {
    pub fn interim(text: String) -> Self {
        Self { kind: MessageKind::Interim, text, _memory: HeldMemory::default() }
    }

    pub fn response(text: String) -> Self {
        Self { kind: MessageKind::Response, ..Self::interim(text) }
    }

    /// The last message for the request that has claimed `memory`.
    pub fn last(kind: MessageKind, text: String, memory: Claim) -> Self {
        // An event stream copies the text once more.
        memory.keep_of_result(2 * text.len());
        Self { kind, text, _memory: HeldMemory { _of_request: Some(memory), _of_message: None } }
    }

    pub fn holding(self, share: Option<Share>) -> Self {
        Self { _memory: HeldMemory { _of_request: None, _of_message: share }, ..self }
    }
}

impl AsRef<[u8]> for OutgoingMessage {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// Never waits. A client that is not reading misses the notification, and so cannot hold up an
/// upstream that others share.
pub fn notify(to_client: &ClientSender, method: &str, params: &str) {
    let _ = to_client.try_send(OutgoingMessage::interim(rpc::notification(method, params)));
}

/// Where a request's progress and log messages go, and which of the two it wants.
pub struct Notifier {
    pub to_client: ClientSender,
    pub progress_token: Option<String>,
    pub wants_logs: bool,
    pub memory: Claim,
}

impl Notifier {
    /// Relays an upstream's progress under the caller's own token.
    pub fn report_progress(&self, params: &str) {
        if let Some(token) = &self.progress_token
            && let Ok(params) = Object::parse(params)
        {
            self.relay("notifications/progress", &params.replacing(meta::PROGRESS_TOKEN, token));
        }
    }

    pub fn log(&self, params: &str) {
        if self.wants_logs {
            self.relay("notifications/message", params);
        }
    }

    /// Like [`notify`], and the client also misses what there is no memory for.
    fn relay(&self, method: &str, params: &str) {
        if let Ok(share) = self.memory.try_hold_notification(params.len()) {
            let message = OutgoingMessage::interim(rpc::notification(method, params));
            let _ = self.to_client.try_send(message.holding(share));
        }
    }
}
