//! Where the messages for one request go.

use tokio::sync::mpsc;
use toolgate_wire::json::Object;
use toolgate_wire::{meta, rpc};

#[derive(Debug)]
pub enum Outbound {
    /// A notification, or a question.
    Interim(String),
    /// The last message for its request.
    Response(String),
    /// The same, where HTTP must say that the request is at fault.
    Rejection(String),
}

pub type Outlet = mpsc::Sender<Outbound>;

/// A caller who is not reading misses it, and does not hold up the upstream, which others share.
pub fn notify(outlet: &Outlet, method: &str, params: &str) {
    let _ = outlet.try_send(Outbound::Interim(rpc::notification(method, params)));
}

/// Relays an upstream's progress under the caller's own `token`.
pub fn report_progress(outlet: &Outlet, token: &str, params: &str) {
    if let Ok(params) = Object::parse(params) {
        notify(outlet, "notifications/progress", &params.replacing(meta::PROGRESS_TOKEN, token));
    }
}

pub fn log(outlet: &Outlet, params: &str) {
    notify(outlet, "notifications/message", params);
}
