//! The gateway without its fronts: upstreams kept alive, the catalog kept current, and the one
//! path that every call takes. Start reading at [`Engine::call`], in `path/mod.rs`.

// What a call is, and the stages that it passes.
mod call;
mod path;

// What is kept and shown of the files that calls change.
mod files;
mod preview;

// The engine, and what it keeps for calls.
mod announcements;
mod callers;
mod checks;
mod clock;
mod desktop;
mod engine;
mod footprint;
mod guard;
mod history;
mod in_flight;
mod meters;
mod notices;
mod ongoing;
mod refusals;
mod runs;
mod suspensions;
mod task_id;

// Upstreams, and the snapshot that is built from their listings.
mod listing;
mod registry;
mod snapshot;
mod supervisor;
mod upstream;
mod views;

// What runs beside calls.
mod accounts;
mod affinity;
mod canary;
mod notifications;
mod resources;
mod retention;
mod services;
mod store_health;

#[cfg(test)]
mod tests;

pub use accounts::is_link_for;
pub use affinity::Affinity;
pub use call::{CallRequest, Caller, Origin, Prompter, Reply, Settled};
pub use clock::TokioClock;
pub use engine::{Engine, StartError};
pub use footprint::{footprint, real_path};
pub use guard::{GuardFindings, GuardedCall};
pub use history::{RunSoFar, whole_arguments};
pub use listing::{fetch_listing, pinned_event, read_offer};
pub use notifications::{DeliveryStatus, Notifier, delivery_statuses, send_test_message};
pub use ongoing::{Awaited, OngoingCall, ongoing_calls};
pub use path::{HookRequest, Rehearsal, RehearsedAnswer};
pub use preview::{FileEdit, Preview, past_changes};
pub use registry::{AdapterFactory, remember_pins};
pub use resources::Watcher;
pub use snapshot::Snapshot;
pub use suspensions::SUSPENSION_DELAY;
pub use task_id::TaskId;
pub use toolgate_adapter::{Answers, Asker, Progress, Relay};
pub use upstream::{Health, Status, may_start, may_work_for_callers};
