//! The guard: what it lets pass unasked, what it asks about, and how it asks.

mod changes;
mod links;
mod memory;
mod messages;
mod policy;
mod questions;
mod real_work;
pub mod scene;
mod traits;
