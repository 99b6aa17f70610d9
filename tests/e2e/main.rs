//! The real binary, against real and scripted peers. It is one test program, so it links once.
//!
//! No test sleeps or measures time: each waits for the thing that it needs to have happened.

#![cfg(unix)]

mod arguments;
mod catalog;
mod children;
mod configuration;
mod docs;
mod faults;
mod fidelity;
mod http_front;
mod http_upstreams;
mod ledger;
mod lifecycle;
mod pins;
mod real_peers;
mod routing;
mod schemas;
mod secrets;
mod stdio_front;
mod support;
mod trust;
