//! A client's own tools, as its hooks report them. The real clients are in `agents`.

mod approvals;
mod calls;
mod commands;
mod faults;
mod formats;
mod guard;
mod results;
mod rules;
pub mod session;
mod shared;
