//! Where the messages for one request go.

use std::sync::Arc;

use tokio::sync::mpsc;
use toolgate_engine::Progress;
use toolgate_wire::json::Object;
use toolgate_wire::{meta, rpc};

#[derive(Debug)]
pub enum Outbound {
    /// A notification, or a question.
    Interim(String),
    /// The last message for its request.
    Response(String),
}

pub type Outlet = mpsc::Sender<Outbound>;

/// Relays an upstream's progress under the caller's own `token`. A caller who is not reading
/// misses reports; it does not hold up the upstream, which others share.
pub fn progress(outlet: &Outlet, token: String) -> Progress {
    let outlet = outlet.clone();
    Arc::new(move |params| {
        let Ok(params) = Object::parse(params) else { return };
        let params = params.replacing(meta::PROGRESS_TOKEN, &token);
        let _ = outlet
            .try_send(Outbound::Interim(rpc::notification("notifications/progress", &params)));
    })
}
